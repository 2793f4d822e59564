from django.dispatch import Signal

# Sent under the write lock with `user_id`, `namespace`, `failed_at` and `is_revoked`: once when a namespace's
# grace period starts, and once when the namespace is revoked.
verification_failed = Signal()
