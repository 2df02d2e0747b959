"""All reading of users' files: tables, edges, hierarchies and images."""
