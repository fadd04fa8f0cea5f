"""Running a plan over several back ends, with fallback."""
