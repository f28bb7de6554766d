"""How costs grow with size, and how long a ping takes beside a greedy client."""
