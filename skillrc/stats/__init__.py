"""Arrays in, estimates out. Pure and seeded."""
