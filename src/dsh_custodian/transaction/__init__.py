"""How every change to a home is made: with consent, under the leases, journalled, and whole or not at all."""
