"""The columns of a table that says how pairs of nodes are connected. It is to a decoder what a block is to a layer."""

LINKED = 0  # whether the pair is an edge; the other columns leave that edge out
COMMON, ADAMIC_ADAR, RESOURCE = 1, 2, 3  # sums over the common neighbours of 1, 1 / log(degree) and 1 / degree
SOURCE_DEGREE, TARGET_DEGREE = 4, 5
# In a directed graph: the arc from target to source, paths of two arcs from source to target, and out-degrees.
BACKWARD, THROUGH, SOURCE_OUT, TARGET_OUT = 6, 7, 8, 9
COLUMNS = 10
