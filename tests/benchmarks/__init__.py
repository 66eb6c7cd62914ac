"""Speed and accuracy beside llama.cpp. Run the modules with tests/ on the Python path."""
