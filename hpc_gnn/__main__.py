from hpc_gnn.cli import main

raise SystemExit(main())
