# Telesign Phone ID. Telesign must enable the sim_swap and number_deactivation add-ons for your account.
# Not tried against a live account: check it with `fuseline providers try`.
providers:
  telesign:
    type: http
    base_url: https://rest-ww.telesign.com
    credentials: {key: "${TELESIGN_CUSTOMER_ID}", secret: "${TELESIGN_API_KEY}"}
    weight: 1
    request:
      path: /v1/phoneid/{digits}
      auth: basic
      body: {addons: {sim_swap: {}}}
      with_last_verified:                # without number_deactivation, remove this and facts.reassigned
        body: {addons: {sim_swap: {}, number_deactivation: {last_verified: "{last_verified}"}}}
    response:
      # 300 is a whole answer, 301 a partial one, and 11000 and 11001 reject the number. Each add-on
      # has a code of its own: 2800 is good, 2803 to 2805 are "no data", and 2806 is "not enabled".
      class: |
        status == 200 && !(body.status.code in [300, 301]) ? 'unavailable' :
        status == 400 && body.status.code in [11000, 11001] ? 'bad_request' : null
      # Telesign gives no zone, so the time is read as late as it could be.
      swapped_at: |
        !has(body.sim_swap.swap_date) || body.sim_swap.swap_date == null ? null :
        !has(body.sim_swap.swap_time) || body.sim_swap.swap_time == null ? body.sim_swap.swap_date :
        body.sim_swap.swap_date + ' ' + body.sim_swap.swap_time
      # The risk indicator stands in for a missing date. 4: today. 3: within 72 hours. 2: 3 to 14 days ago. 1: earlier or never.
      swap_period: |
        {4: '24h', 3: '72h', 2: window > duration('72h') ? '15d' : '72h', 1: '14d'}[body.sim_swap.risk_indicator]
      facts:
        sim_swap: |
          body.sim_swap.status.code in [2803, 2804, 2805] ? null :
          body.sim_swap.status.code == 2806 ? fail('account') :
          body.sim_swap.status.code != 2800 ? fail('unavailable') :
          {4: true, 3: true, 2: window > duration('72h'), 1: false}[body.sim_swap.risk_indicator]
        reassigned: |
          body.number_deactivation.status.code in [2803, 2804, 2805] ? null :
          body.number_deactivation.status.code == 2806 ? fail('account') :
          body.number_deactivation.status.code != 2800 ? fail('unavailable') :
          {'recycled': true, 'not_recycled': false, 'cannot_be_determined': null}[body.number_deactivation.recycled_since_last_verification]
        invalid_number: |
          body.phone_type.code in ['1', '2', '3', '4', '5', '6', '7', '9', '10', '11', '20'] ? false : {'8': true}[body.phone_type.code]
        voip: |
          body.phone_type.code in ['1', '2', '3', '4', '6', '7', '9', '10', '11', '20'] ? false : {'5': true, '8': null}[body.phone_type.code]
      line_type: |
        {'1': 'landline', '2': 'mobile', '3': 'mobile', '4': 'toll_free', '5': 'voip', '6': 'pager', '7': 'other',
         '8': null, '9': 'premium', '10': 'other', '11': 'other', '20': 'other'}[body.phone_type.code]
tenants:
  acme:
    keys: [{secret: "${ACME_KEY}"}]
