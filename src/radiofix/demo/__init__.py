"""The simulated sites that `radiofix demo` shows and serves."""
