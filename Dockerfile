# A team's gateway. For local servers that need Node or uv, build an image of your own on this one.
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/mcp-guard && /opt/mcp-guard/bin/pip install --no-cache-dir '/source[team]'

FROM python:3.12-slim
COPY --from=build /opt/mcp-guard /opt/mcp-guard
RUN useradd --create-home guard
USER guard
ENV PATH=/opt/mcp-guard/bin:$PATH MCP_GUARD_CONFIG=/etc/mcp-guard/mcp-guard.yml
EXPOSE 8765
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8765/health')"]
ENTRYPOINT ["mcp-guard"]
CMD ["serve", "--host", "0.0.0.0", "--json-logs"]
