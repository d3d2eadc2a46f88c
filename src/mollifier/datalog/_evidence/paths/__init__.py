"""Rules whose bodies are paths: finding them, following them and weighing them."""
