"""Device profiles, measured on this machine or fitted to a device's log."""
