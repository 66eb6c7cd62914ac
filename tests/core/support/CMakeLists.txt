tenon_add_test(support SOURCES parse_number_test.cpp LIBRARIES tenon_support)
