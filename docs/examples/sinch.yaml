# Sinch Number Lookup v2. Sinch must enable SimSwap and RND for your project.
# Not tried against a live account: check it with `fuseline providers try`.
providers:
  sinch:
    type: http
    base_url: https://lookup.api.sinch.com
    credentials:
      token_url: https://auth.sinch.com/oauth2/token
      client_id: ${SINCH_KEY_ID}
      secret: ${SINCH_KEY_SECRET}
    weight: 1
    request:
      path: /v2/projects/${SINCH_PROJECT_ID}/lookups
      auth: oauth2
      body: {number: "{e164}", features: [LineType, SimSwap]}
      with_last_verified:                # without RND, remove this and facts.reassigned
        body: {number: "{e164}", features: [LineType, SimSwap, RND], rndFeatureOptions: {contactDate: "{last_verified_date}"}}
    response:
      # Each part can be null, or hold an error. An error's status of 100 is "feature disabled".
      facts:
        # swapped is true for a swap of any age, and swapPeriod says how recent it was. The table has the
        # least age that each period can mean. A swap with no period is neither recent nor old, so it fails.
        sim_swap: |
          body.simSwap == null ? null :
          has(body.simSwap.error) && !(body.simSwap.error in [null, {}]) ?
            (body.simSwap.error.status == 100 ? fail('account') : fail('unavailable')) :
          body.simSwap.swapped == false ? false :
          window > duration({'SP4H': '0h', 'SP12H': '4h', 'SP24H': '12h', 'SP48H': '24h', 'SP5D': '48h',
                             'SP7D': '120h', 'SP14D': '168h', 'SP30D': '336h', 'SPMAX': '720h'}[body.simSwap.swapPeriod])
        voip: |
          body.line == null ? null :
          has(body.line.error) && !(body.line.error in [null, {}]) ? fail('unavailable') :
          {'VoIP': true, 'Mobile': false, 'Landline': false, 'Freephone': false, 'Special': false, 'Other': null}[body.line.type]
        ported: |
          body.line == null ? null :
          has(body.line.error) && !(body.line.error in [null, {}]) ? fail('unavailable') : body.line.ported
        reassigned: |
          body.rnd == null ? null :
          has(body.rnd.error) && !(body.rnd.error in [null, {}]) ?
            (body.rnd.error.status == 100 ? fail('account') : fail('unavailable')) :
          body.rnd.disconnected == true
      # Sinch does not say how far back "not swapped" looks, so a shorter period beside it is
      # taken for the limit. Ask them before you raise the 24h.
      swap_period: |
        body.simSwap.swapped ? window :
        !has(body.simSwap.swapPeriod) || body.simSwap.swapPeriod == null ? duration('24h') :
        duration(body.simSwap.swapPeriod == 'SP4H' ? '4h' : body.simSwap.swapPeriod == 'SP12H' ? '12h' : '24h')
      carrier: "body.line == null || body.line.mobileCountryCode == null ? null : body.line.mobileCountryCode + body.line.mobileNetworkCode"
      line_type: |
        body.line == null ? null :
        {'VoIP': 'voip', 'Mobile': 'mobile', 'Landline': 'landline', 'Freephone': 'toll_free', 'Special': 'other', 'Other': 'other'}[body.line.type]
tenants:
  acme:
    keys: [{secret: "${ACME_KEY}"}]
