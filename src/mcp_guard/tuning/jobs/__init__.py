"""Everyday jobs on sample servers, done with and without the gateway. `bench --jobs` counts what each way costs."""
