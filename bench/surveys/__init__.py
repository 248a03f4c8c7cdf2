"""What `bench data check` and `bench data labels` find out about a data set."""
