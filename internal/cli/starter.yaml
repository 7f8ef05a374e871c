# Fuseline's config. It holds secrets, so keep it private, or move each one out:
#   secret: "${ACME_KEY}"      or      secret_file: acme.key
# Check it with `fuseline check-config`, and reload it with SIGHUP.
# docs/configuration.md lists every key.

tenants:
  acme:
    rate: 1000          # requests a second, across the fleet; 0 is no limit
    min_trust: 0.6      # a lower score steps up
    keys:
      # Callers send "Authorization: Bearer SECRET". On NATS they also log in,
      # with the tenant's name and its first key. The first class is the default.
      - secret: @KEY@
        classes: [p1, p0, p2, p3]

# A feature is the policy for one kind of check. The others start from default.
features:
  default:
    posture: step_up    # when an outage leaves too little known: open, step_up or closed
    swap_window: 24h    # a SIM change this recent is denied
  payout:
    posture: closed     # hold it until the providers are back
    require: [sim_swap]       # some provider must rule out a swap,
    require_all: [sim_swap]   # and every provider that could see one must be heard
    swap_window: 72h
    audit: all

# For the console and the operator commands. The name goes into the audit log.
# A token, or a tenant's key, can have secret_sha256 in place of secret, so that this
# file does not give it away. `fuseline secret` prints a new secret and that hash.
# A tenant whose first key is a hash needs a nats_password to log in to NATS.
admin:
  tokens:
    - name: admin
      secret: @TOKEN@
      role: operator    # or viewer, analyst or auditor; tenants: [acme] confines it

nats:
  replicas: @REPLICAS@           # 3 on a cluster
  # Roles in separate processes log in with this, as the user fuseline.
  password: @NATS_PASSWORD@

# alerts:
#   - {type: slack, url: "${SLACK_WEBHOOK_URL}"}
#   - {type: pagerduty, routing_key: "${PAGERDUTY_ROUTING_KEY}", severities: [critical, error]}

# These are simulated by `fuseline sim`, and their credentials are public. For a
# real account, remove base_url and put in your own. Packages are billed.
@PROVIDERS@
