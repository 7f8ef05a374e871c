# IPQualityScore Phone Number Validation. It sees no SIM swaps, so use it beside a provider that does.
# Not tried against a live account: check it with `fuseline providers try`.
providers:
  ipqs:
    type: http
    base_url: https://ipqualityscore.com
    credentials: {key: "${IPQS_KEY}"}
    weight: 1
    request:
      path: /api/json/phone/{key}/{digits}?country={country}
    response:
      # A refusal comes inside a 200, and only its message tells the cause. Any other message is an outage.
      class: |
        body.success == true ? null :
        body.message.matches('unauthorized key|insufficient credits|exceeded your request quota') ? 'account' :
        body.message.startsWith('Invalid/nonexistent phone number') ? 'bad_request' :
        status == 200 ? 'unavailable' : null
      facts:
        invalid_number: "!body.valid"
        voip: body.VOIP
        # Without a status for the line, "active" does not show that it can be reached.
        unreachable: |
          body.active == null ? null :
          body.active == false ? true :
          body.active_status.startsWith('Active Line') ? !body.active :
          {'Disconnected Line': true, 'Phone Turned Off': true, 'Inconclusive Status': null, 'N/A': null}[body.active_status]
      carrier: "body.mcc == 'N/A' || body.mnc == 'N/A' ? null : body.mcc + body.mnc"
      line_type: |
        {'Wireless': 'mobile', 'Mobile': 'mobile', 'Landline': 'landline', 'VOIP': 'voip', 'Toll Free': 'toll_free',
         'Premium Rate': 'premium', 'Pager': 'pager', 'Satellite': 'other', 'N/A': null}[body.line_type]
tenants:
  acme:
    keys: [{secret: "${ACME_KEY}"}]
