"""Having a reference score a reply that a host wrote."""
