"""Drawing samples, measuring their error, stopping, and running chunks of rows."""
