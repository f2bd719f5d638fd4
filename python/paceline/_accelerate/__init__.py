"""Running the known layers of a Python env natively, while its objects stay true."""
