"""What was said in each agent's files. Titles, export and search share these readers."""
