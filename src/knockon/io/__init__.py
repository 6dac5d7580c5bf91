"""Files, frames and other libraries' objects in; Logs and Graphs out. No statistics import this."""
