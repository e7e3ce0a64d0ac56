"""An episode's price, as if only its own earlier calls had warmed the provider's cache.

What a call really read from the cache depends on the episodes before it, and on luck. So the reads
are worked out again from the episode's requests, and priced at the rates of the real bill.
"""
