"""What stands between a site's rows and its messages.

A `Guard` is the site's side: exact, a `Protector` or a `Curator`. `noise_of` is the server's.
"""
