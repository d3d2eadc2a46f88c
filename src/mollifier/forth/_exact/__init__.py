"""Running a program exactly, without NumPy or PyTorch."""
