"""The GitHub App: webhooks, jobs, and what it does on an issue."""
