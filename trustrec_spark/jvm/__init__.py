"""Every call that goes past PySpark's public API. Check this package first on a new Spark."""
