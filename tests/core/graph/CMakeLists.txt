tenon_add_test(graph SOURCES graph_test.cpp LIBRARIES tenon_tiny_checkpoint)
