# Every section, with MARKER in every secret.
public_url: https://fuseline.example.com/
admin:
  tokens: [{name: oncall, secret: "${ONCALL_TOKEN}", role: operator}]
nats: {replicas: 3, sync: always, password: MARKER-nats}
retention: {verdicts: 2d, max_verdicts: 1000}
trusted_proxies: [10.0.0.0/8, "::1"]
providers:
  twilio:
    type: twilio_lookup
    credentials: {key: MARKER-key, secret: MARKER-secret}
    packages: [sim_swap, call_forwarding]
    weight: 0.40
    countries:
      NG: {weight: 0.30, carriers: {62130: {weight: 0.25}}}
      NO: {packages: [line_status]}
      CN: {weight: 0}
      GB: {base_url: "https://ie.example.com", credentials: {key: MARKER-ie-key, secret: MARKER-ie-secret}}
    breaker: {cooldown: 10m, streak: {failures: 0}}
  vonage: {type: vonage_identity_insights, credentials: {application_id: app, private_key_file: rsa.pem}, weight: 0.35, fallback: legacy}
  legacy: {type: vonage_number_insight, credentials: {key: MARKER-key, secret: MARKER-secret}}
  operator:
    type: camara_sim_swap
    base_url: https://operator.example.com
    credentials: {token_url: "https://operator.example.com/token", client_id: us, private_key_file: ec.pem, grant: jwt_bearer}
    countries: {DE: {weight: 0.35}}
breaker: {window: 45s}
admission: {slo: 100ms, weights: {p3: 2}}
features:
  payout: {posture: closed, providers: [twilio, operator], audit: all}
tenants:
  acme:
    rate: 1000
    call_countries: [NO, GB]
    keys:
      - {secret: MARKER-first-acme-key}
      - {name: batch, secret_file: secret.txt, classes: [p3, p0], features: [payout], rate: 5}
    webhooks:
      - name: main
        url: https://example.com/hooks/MARKER
        secret: whsec_MARKERMARKERMARKERMARKERMARKERAA
        events: [verification.decided]
        decisions: [deny]
        retry: [1s, 1d]
    caep:
      - {name: idp, url: "https://idp.example.com/MARKER", audience: idp, authorization: Bearer MARKER}
caep: {private_key_file: rsa.pem}
alerts:
  - {type: slack, url: "https://chat.example.com/MARKER"}
  - {type: slack, url: "https://chat.example.com/MARKER2"}
  - {type: pagerduty, routing_key: MARKER}
  - {type: opsgenie, api_key: MARKER}
  - {name: ours, type: webhook, url: "https://example.com/alerts"}
voice:
  routes:
    - &primary
      name: primary
      connection_id: 1234567890123456789
      from: +12025550100
      credentials: {api_key: MARKER, public_key: MARKERMARKERMARKERMARKERMARKERMARKERMARKERA=}
    - {<<: *primary, name: backup}
  count_as_failure: [user_busy]
