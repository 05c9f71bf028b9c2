"""What `trace --fix` loads into the user's processes. It is copied there under another name.

So it needs only Python 3.6, imports itself relatively, and imports no library before the program has.
"""
