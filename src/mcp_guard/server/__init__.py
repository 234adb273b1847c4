"""Serves hosts: the gateway and the proxy, on stdio and over HTTP."""
