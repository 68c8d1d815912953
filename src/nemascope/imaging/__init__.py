"""Image processing that both analyses share. Import the module that you need."""
