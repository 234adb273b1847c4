# The replicas apply an edit within about a second.
store: {url: "${DATABASE_URL}", max_size: 20GB}
auth:
  public_url: "${PUBLIC_URL}"
  # jwt: {issuer: "https://login.example.com", audience: "https://mcp.example.com/mcp"}

groups:
  interns: {policy: {read_only: true, rate_limit: 60/min}}

servers:
  cluster: # a sample, to be replaced
    command: python
    args: [-m, mcp_guard.tuning.samples.server, cluster, /dev/null]
    shared: true
