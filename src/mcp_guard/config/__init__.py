"""The configuration: where it is, what it may say, and how a mistake in it is reported."""

from mcp_guard.config.load import find_config, load_config
from mcp_guard.config.model import Config, ToolSettings
from mcp_guard.config.parse import ConfigError, config_from, parse_config
from mcp_guard.config.servers import Server

__all__ = [
    "Config",
    "ConfigError",
    "Server",
    "ToolSettings",
    "config_from",
    "find_config",
    "load_config",
    "parse_config",
]
