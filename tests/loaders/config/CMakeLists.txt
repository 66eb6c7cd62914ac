tenon_add_test(settings SOURCES settings_test.cpp LIBRARIES tenon_config)
