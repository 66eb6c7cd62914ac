void function_of_another_library(void) {}
