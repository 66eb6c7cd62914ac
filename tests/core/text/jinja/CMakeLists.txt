tenon_add_test(jinja SOURCES limits_test.cpp LIBRARIES tenon_jinja Threads::Threads)
