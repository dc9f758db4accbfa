"""What people do to an asset: `configuration`, `labelling`, `baselines`, `maintenance`, `rollback`
and `deletion`. Each function is one transaction, under the asset's lock.
"""
