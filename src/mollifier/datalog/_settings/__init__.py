"""The settings that the library, the command and saved models share."""
