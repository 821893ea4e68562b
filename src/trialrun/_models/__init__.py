"""`Model`: providers, retries, rate limits and structured output."""
