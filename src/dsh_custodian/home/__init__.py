"""What the host stores in a home: sessions, leases, projections, the sidebar, attachments and temporary output."""
