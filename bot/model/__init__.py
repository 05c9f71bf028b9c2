"""Reports, findings, gaps and answers, as plain data. It imports nothing else of ours."""
