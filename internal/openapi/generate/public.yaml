# The public listener. After a change here or in operator.yaml, run `go generate ./internal/openapi`.
openapi: 3.0.3
info:
  title: Fuseline
  description: >-
    Answers whether a phone number can be trusted. Later releases add fields and values but never
    remove or rename one, so accept what you do not know. Requests are strict: an unknown field is
    an error. Routes under /admin/v1/ are on the admin listener, and take an admin token.
servers:
  - {url: /, description: The public listener}
security:
  - apiKey: []
tags:
  - {name: verifications}
  - {name: history, description: 'These need a key with history: true. A number never goes in a URL.'}
  - {name: revocations}
  - {name: calls}
  - {name: service, description: Routes that need no key.}
  - {name: operator, description: 'An admin token may use what its role allows, for the tenants that it sees: docs/tokens.md has the table. An action needs a reason, and is audited.'}

paths:
  /v1/verifications:
    post:
      tags: [verifications]
      operationId: verify
      summary: Ask whether a number can be trusted
      description: >-
        Every decision is a 200. A repeat of an id joins the first request or gets its verdict,
        and pays no provider. A 404 means that the number or account was erased meanwhile.
      parameters:
        - name: Prefer
          in: header
          description: With respond-async, the answer is a 202 as soon as the request is stored.
          schema: {type: string, example: respond-async}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Request'}}}
      responses:
        '200': &verdict
          description: The newest revision of the verdict.
          content: {application/json: {schema: {$ref: '#/components/schemas/Verdict'}}}
        '202': &accepted
          description: Stored, and not yet carried out.
          content: {application/json: {schema: {$ref: '#/components/schemas/Accepted'}}}
        <<: &writeErrors
          <<: &readErrors
            '400': {$ref: '#/components/responses/BadRequest'}
            '401': {$ref: '#/components/responses/Unauthorized'}
            '429': {$ref: '#/components/responses/TooManyRequests'}
            '503': {$ref: '#/components/responses/Unavailable'}
          '413': {$ref: '#/components/responses/TooLarge'}
          '504': {$ref: '#/components/responses/Timeout'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
  /v1/verifications/{id}:
    parameters: &id
      - {name: id, in: path, required: true, schema: {$ref: '#/components/schemas/ID'}}
    get:
      tags: [verifications]
      operationId: getVerification
      summary: Get a verdict
      responses:
        <<: *readErrors
        '200': *verdict
        '202': *accepted
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
  /v1/verifications/{id}/feedback:
    parameters: *id
    post:
      tags: [verifications]
      operationId: sendFeedback
      summary: Report what a verification turned out to be
      description: >-
        An id that may have expired is taken too, at about one a second, since the truth can come weeks after the
        verdict. A verification takes 16 reports.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Feedback'}}}
      responses:
        <<: *writeErrors
        '202': *accepted
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
  /v1/history/search:
    post:
      tags: [history]
      operationId: searchHistory
      summary: Find verifications by number, account, decision or time
      description: A key that is limited to some features finds only those.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Search'}}}
      responses:
        <<: *readErrors
        '200':
          description: Newest first, each at its latest revision. The last page has no next.
          content: {application/json: {schema: {$ref: '#/components/schemas/Page'}}}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
  /v1/history/feed:
    post:
      tags: [history]
      operationId: followHistory
      summary: Read every revision in order, from a cursor
      description: Handle the verdicts, then save next. A cursor older than what is kept gets cursor_expired.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Feed'}}}
      responses:
        <<: *readErrors
        '200':
          description: Oldest first. It always has next.
          content: {application/json: {schema: {$ref: '#/components/schemas/Page'}}}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
  /v1/history/erase:
    post:
      tags: [history]
      operationId: erasePerson
      summary: Erase one person, by number or by account
      description: It can safely be repeated.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Erasure'}}}
      responses:
        <<: *writeErrors
        '200':
          description: The person is erased.
          content: {application/json: {schema: {$ref: '#/components/schemas/Erased'}}}
        '403': {$ref: '#/components/responses/Forbidden'}
  /v1/revocations:
    post:
      tags: [revocations]
      operationId: revoke
      summary: Report that a user's sessions were revoked
      description: Needs a key with class p0. The tenant's CAEP receivers and webhooks are told.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Revocation'}}}
      responses:
        <<: *writeErrors
        '202': *accepted
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
  /v1/calls:
    post:
      tags: [calls]
      operationId: placeCall
      summary: Call a customer, speak a message and gather one key
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/CallRequest'}}}
      responses:
        <<: *writeErrors
        '202':
          description: Stored. For a repeated id, the state is that of the call so far.
          content: {application/json: {schema: {$ref: '#/components/schemas/Accepted'}}}
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
  /v1/calls/{id}:
    parameters: *id
    get:
      tags: [calls]
      operationId: getCall
      summary: See how far a call has come
      responses:
        <<: *readErrors
        '200':
          description: The call.
          content: {application/json: {schema: {$ref: '#/components/schemas/Call'}}}
        '404': {$ref: '#/components/responses/NotFound'}
  /v1/carrier-events/telnyx:
    post:
      tags: [calls]
      operationId: receiveTelnyxEvent
      summary: Take a signed event from Telnyx
      security: []
      parameters:
        - {name: Telnyx-Signature-Ed25519, in: header, required: true, schema: {type: string}}
        - {name: Telnyx-Timestamp, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, description: A Call Control event.}}}
      responses:
        '200': {description: Stored.}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/openapi.json:
    get:
      <<: &open {tags: [service], security: []}
      operationId: getOpenAPI
      summary: Get this document
      responses:
        '200':
          description: This document.
          content: {application/json: {schema: {type: object}}}
        '503': {$ref: '#/components/responses/Unavailable'}
  /.well-known/jwks.json:
    get:
      <<: *open
      operationId: getKeys
      summary: Get the public keys that sign security events
      responses:
        '200':
          description: A JSON Web Key Set.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {type: object}}
        '503': {$ref: '#/components/responses/Unavailable'}
  /.well-known/ssf-configuration:
    get:
      <<: *open
      operationId: getTransmitter
      summary: Get the Shared Signals discovery document
      responses:
        '200':
          description: The issuer, and where its keys are.
          content: {application/json: {schema: {$ref: '#/components/schemas/Transmitter'}}}
        '503': {$ref: '#/components/responses/Unavailable'}
  /.well-known/ssf-configuration/{path}:
    get:
      <<: *open
      operationId: getTransmitterAtPath
      summary: Get the Shared Signals discovery document of an issuer that has a path
      parameters:
        - {name: path, in: path, required: true, description: The issuer's path. It may hold slashes., schema: {type: string}}
      responses:
        '200':
          description: The issuer, and where its keys are.
          content: {application/json: {schema: {$ref: '#/components/schemas/Transmitter'}}}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /status:
    get:
      <<: *open
      operationId: getStatus
      summary: Get the fleet's latency and shedding against the SLO
      parameters:
        - {name: format, in: query, description: The same as accepting only JSON., schema: {type: string, enum: [json]}}
      responses:
        '200':
          description: A page, or JSON on request. The state is ok, degraded, idle or unknown.
          content:
            application/json: {schema: {$ref: '#/components/schemas/ServiceStatus'}}
            text/html: {}
        '503': {$ref: '#/components/responses/Unavailable'}
  /healthz:
    get:
      <<: *open
      operationId: getHealth
      summary: Check that the process is alive
      description: On the admin listener too.
      responses:
        '200': {description: Alive., content: &text {text/plain: {schema: {type: string}}}}
  /readyz:
    get:
      <<: *open
      operationId: getReadiness
      summary: Check that the process can take work
      description: On the admin listener too. An open breaker does not fail it.
      responses:
        '200': {description: Ready., content: *text}
        '503': {description: Not ready; the body says why., content: *text}

components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: A tenant's API key.}
    adminToken: {type: http, scheme: bearer, description: One of the config's admin.tokens.}

  responses:
    BadRequest:
      description: invalid_request, invalid_phone, unknown_feature or cursor_expired.
      content: &problem {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
    Unauthorized: {description: 'unauthorized: the credential is missing or unknown.', content: *problem}
    Forbidden:
      description: class_forbidden, feature_forbidden or country_forbidden; forbidden for an admin token beyond its role or tenants, or a key that may not use history.
      content: *problem
    NotFound: {description: 'not_found: there is no such thing, or it has expired.', content: *problem}
    Conflict: {description: 'id_conflict: the id names a different request.', content: *problem}
    TooLarge: {description: 'too_large: the body is over 16 KiB.', content: *problem}
    TooManyRequests:
      description: rate_limited or overloaded. Nothing was stored.
      headers: &retryAfter
        Retry-After:
          required: true
          description: Whole seconds to wait. The body's retry_after_ms is finer.
          schema: {type: integer, minimum: 1}
      content: *problem
    Unavailable: {description: 'unavailable: send the same request again.', headers: *retryAfter, content: *problem}
    Timeout:
      description: 'timeout: not done in time, and perhaps still running. Ask again with the id in the body.'
      content: *problem

  schemas:
    ID:
      type: string
      minLength: 1
      maxLength: 128
      description: >-
        The idempotency key, per tenant: printable characters, made up when absent. It may stay in
        the audit log for ever, so put nothing about a person in it.
      example: order-17
    Phone:
      type: string
      description: With + or 00 and its country code, or in national form together with country.
      example: '+447400123456'
    Account: {type: string, minLength: 1, maxLength: 128, description: 'The tenant''s own name for the user, in printable characters. It is personal data.'}
    Country: {type: string, description: 'ISO 3166 alpha-2, for a number in national form.', example: GB}
    Class:
      type: string
      enum: [p0, p1, p2, p3]
      description: Priority under load; p0 is never shed, and p3 first. By default the key's first class.
    Fact:
      type: string
      enum: [sim_swap, invalid_number, reassigned, call_forwarding, voip, sms_pumping, unreachable, roaming, ported]
    Request:
      type: object
      additionalProperties: false
      required: [phone]
      example: {phone: '+447400123456', id: order-17}
      properties:
        phone: {$ref: '#/components/schemas/Phone'}
        id: {$ref: '#/components/schemas/ID'}
        account: {$ref: '#/components/schemas/Account'}
        feature: {type: string, default: default, description: The policy to judge by.}
        class: {$ref: '#/components/schemas/Class'}
        country: {$ref: '#/components/schemas/Country'}
        deadline_ms: {type: integer, minimum: 1, maximum: 60000, description: How long to wait; by default the feature's deadline.}
        metadata: {type: object, description: 'Up to 4 KiB, returned in the verdict.'}
        client_ip: {type: string, description: 'The end user''s address, for the tenant''s ip_rate.'}
        last_verified_at:
          type: string
          description: >-
            A date or an RFC 3339 time: when the user last proved that the number was theirs.
            Without it, reassignment is not asked about.
    Verdict:
      type: object
      required: [id, revision, cause, final, tenant, phone, country, feature, class, status, decision,
                 score, coverage, confidence, degraded, findings, unknown, metadata, decided_at, signals]
      properties:
        id: {$ref: '#/components/schemas/ID'}
        revision: {type: integer, minimum: 1, description: 'The highest wins, in whatever order they arrive.'}
        cause: {type: string, enum: [request, recheck, late_answer, operator, expired], description: What made this revision.}
        final: {type: boolean, description: False while held or awaiting a recheck. Only a late veto follows a final verdict.}
        tenant: {type: string}
        phone: {type: string, pattern: '^\+[1-9][0-9]+$', description: In E.164 form.}
        account: {$ref: '#/components/schemas/Account'}
        country: {type: string, description: 'The number''s, or 001 for a number of no country.'}
        feature: {type: string}
        class: {$ref: '#/components/schemas/Class'}
        status: {type: string, enum: [ok, vetoed, flagged, low_confidence, insufficient_signal], description: Why.}
        decision: {type: string, enum: [allow, step_up, hold, deny], description: What to do.}
        score: {<<: &share {type: number, minimum: 0, maximum: 1}, description: The weighted score of the providers that answered.}
        coverage: {<<: *share, description: The share of the providers' weight that answered.}
        confidence: {<<: *share, description: The lesser of score and coverage.}
        degraded: {type: boolean, description: Whether any provider was unavailable.}
        findings: {type: array, items: {$ref: '#/components/schemas/Fact'}, description: The bad facts seen.}
        unknown: {type: array, items: {$ref: '#/components/schemas/Fact'}, description: Required or veto facts that no answer settled.}
        unheard: {type: array, items: {type: string}, description: 'Providers that could see a vetoed fact and have not been heard, so a late veto may follow. Absent when there are none.'}
        rules: {type: array, items: {type: string}, description: 'The feature''s rules that held, in this revision or an earlier one. Absent when there are none.'}
        undecided_rules: {type: array, items: {type: string}, description: The rules that read something which was missing or unknown. Absent when there are none.}
        in_doubt: {type: boolean, description: 'Stored verdicts were lost while this one could still be revised, so a denial may have followed it. An allow is then given as step_up. Verify again with a new id. Absent when false.'}
        carrier: {type: string, description: MCC and MNC.}
        line_type: {type: string}
        metadata: {type: object}
        decided_at: &time {type: string, format: date-time}
        held_until: {<<: *time, description: When a hold is denied unless settled.}
        signals: {type: array, items: {$ref: '#/components/schemas/Signal'}, description: One for each weighted provider.}
    Signal:
      type: object
      required: [provider, source, weight]
      properties:
        provider: {type: string}
        source: {type: string, enum: [live, cached, fallback, stale, none]}
        via: {type: string, description: The fallback provider that answered.}
        weight: {<<: *share, description: Its share among those that answered.}
        score: *share
        facts: {type: object, additionalProperties: {type: boolean}, description: True is bad. A fact left out is unknown.}
        swapped_at: {<<: *time, description: The latest SIM change.}
        latency_ms: {type: integer, minimum: 0}
        as_of: {<<: *time, description: When the provider gave this answer.}
        reason:
          type: string
          enum: [breaker_open, timeout, unavailable, throttled, account, bulkhead_full, budget, no_data, bad_request, not_needed]
          description: Why the provider itself gave no answer, or only part of one.
        retry_at: {<<: *time, description: When the provider will be tried again.}
    Accepted:
      type: object
      required: [id, state]
      properties:
        id: {$ref: '#/components/schemas/ID'}
        state: &state {type: string, enum: [accepted, dialing, in_progress, completed], description: Only a call gets past accepted.}
    Feedback:
      type: object
      additionalProperties: false
      required: [outcome]
      properties:
        outcome: {type: string, enum: [fraud, genuine]}
    Search:
      type: object
      additionalProperties: false
      description: A verification must match every field that is given.
      example: {phone: '+447400123456', from: 7d}
      properties: &search
        <<: &person
          phone: {$ref: '#/components/schemas/Phone'}
          country: {$ref: '#/components/schemas/Country'}
          account: {$ref: '#/components/schemas/Account'}
        decision: {type: string, enum: [allow, step_up, hold, deny], description: That of the latest revision.}
        from: {type: string, description: 'An RFC 3339 time, a date in UTC, or a time ago such as 2h. It bounds when the first revision was decided.'}
        to: {type: string, description: 'The same. A time is left out of the range, and a date is taken in.'}
        limit: &limit {type: integer, minimum: 1, maximum: 1000, default: 100}
        after: &after {type: string, description: The next of the page before.}
    Feed:
      type: object
      additionalProperties: false
      description: Without after, it starts at the oldest revision that is kept.
      properties:
        after: *after
        limit: *limit
        wait_ms: {type: integer, minimum: 0, maximum: 30000, default: 0, description: How long to wait if there is no revision yet.}
    Page:
      type: object
      required: [verdicts]
      properties:
        verdicts: {type: array, items: {$ref: '#/components/schemas/Verdict'}, description: 'There can be fewer than the limit, or none, although more follow.'}
        next: {type: string, description: The cursor to send as after.}
    Erasure:
      type: object
      additionalProperties: false
      description: Needs phone or account, and not both.
      example: {account: user-42}
      properties: *person
    Erased:
      type: object
      required: [erased]
      properties:
        erased: {type: integer, minimum: 0, description: The number of verifications.}
    OperatorSearch:
      type: object
      additionalProperties: false
      properties:
        <<: *search
        tenant: &anyTenant {type: string, description: 'By default, all tenants of the config.'}
        id: {type: string, description: 'Gives every revision of one verification, newest first. It goes with no other field but tenant.'}
    OperatorErasure:
      type: object
      additionalProperties: false
      description: Needs phone or account, and not both.
      required: [reason]
      properties:
        <<: *person
        tenant: {<<: *anyTenant, minLength: 1}
        reason: {type: string, maxLength: 500, description: For the audit log. It must not hold the number or account.}
    Revocation:
      type: object
      additionalProperties: false
      description: Needs phone or subject.
      example: {subject: {format: email, email: user@example.com}, reason: password reset}
      properties:
        id: {$ref: '#/components/schemas/ID'}
        phone: {$ref: '#/components/schemas/Phone'}
        country: {$ref: '#/components/schemas/Country'}
        subject: {$ref: '#/components/schemas/Subject'}
        reason: {type: string}
    Subject:
      type: object
      additionalProperties: false
      description: A user, as in RFC 9493. The format says which fields apply.
      required: [format]
      properties:
        format: {type: string, enum: [email, iss_sub, phone_number, opaque]}
        email: {type: string}
        iss: {type: string}
        sub: {type: string}
        phone_number: {type: string}
        id: {type: string, description: For the format opaque.}
    CallRequest:
      type: object
      additionalProperties: false
      required: [phone, message]
      example: {phone: '+447400123456', message: 'Did you just sign in? Press 1 for yes, or 2 to block it.'}
      properties:
        id: {$ref: '#/components/schemas/ID'}
        phone: {$ref: '#/components/schemas/Phone'}
        country: {$ref: '#/components/schemas/Country'}
        class: {$ref: '#/components/schemas/Class'}
        message: {type: string, minLength: 1, maxLength: 2500, description: Spoken as plain text.}
        choices:
          type: object
          additionalProperties: {type: string}
          default: {'1': confirmed, '2': blocked}
          description: From a key (0 to 9, or *) to the result that pressing it gives.
        receipt: {type: boolean, default: true, description: Whether a choice is followed by an SMS with the case number.}
    Call:
      type: object
      required: [id, state, attempts]
      properties:
        id: {$ref: '#/components/schemas/ID'}
        state: {<<: *state, description: Ends as completed.}
        result: {type: string, description: 'One of the choices'' values, or no_input, unreached or failed.'}
        route: {type: string, description: That of the newest attempt.}
        case_number: {type: string}
        receipt: {type: string, enum: [sent, failed, unknown]}
        attempts: {type: array, items: {$ref: '#/components/schemas/CallAttempt'}}
        created_at: *time
        completed_at: *time
    CallAttempt:
      type: object
      required: [route]
      properties:
        route: {type: string}
        started_at: *time
        outcome: {type: string, enum: [answered, busy, rejected, no_answer, not_found, dial_failed, route_failed, silence]}
        cause: {type: string, description: The outcome in words.}
    Problem:
      type: object
      description: An RFC 9457 problem document.
      required: [title, status, code, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          description: Stable, for programs.
          enum: [invalid_request, invalid_phone, unknown_feature, cursor_expired, unauthorized, class_forbidden,
                 feature_forbidden, country_forbidden, forbidden, not_found, method_not_allowed, id_conflict, too_large, rate_limited,
                 overloaded, unavailable, timeout]
        detail: {type: string, description: For people. It may change.}
        field: {type: string, description: The request field at fault.}
        id: {type: string, description: 'After a timeout, the id to ask again with.'}
        layer: {type: string, description: The limit behind a 429.}
        retry_after_ms: {type: integer, minimum: 1}
