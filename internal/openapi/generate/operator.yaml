# The admin listener. The schemas named here are derived from Go types: see bodies.go.
x-shared:
  - &admin
    - url: '{origin}'
      description: The admin listener
      variables: {origin: {default: 'http://127.0.0.1:8081'}}
  - &operator {tags: [operator], security: [{adminToken: []}]}
  - &viewErrors
    '400': {$ref: '#/components/responses/BadRequest'}
    '401': {$ref: '#/components/responses/Unauthorized'}
    '403': {$ref: '#/components/responses/Forbidden'}
    '503': {$ref: '#/components/responses/Unavailable'}
  - &actErrors
    <<: *viewErrors
    '413': {$ref: '#/components/responses/TooLarge'}
  - &notFound {$ref: '#/components/responses/NotFound'}
  - &text {schema: {type: string}}
  - &from {name: from, in: query, description: 'An RFC 3339 time, a date, or a time ago such as 2h.', <<: *text}
  - &to {name: to, in: query, description: 'The same. A time is left out of the range, and a date is taken in.', <<: *text}
  - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000}}
  - &endpoint {name: endpoint, in: query, description: 'TENANT/NAME, caep:TENANT/NAME or alert:NAME.', <<: *text}
  - &provider {name: provider, in: query, description: Separate several with commas., <<: *text}
  - &country {name: country, in: query, description: Separate several with commas., <<: *text}
  - &tenant {name: tenant, in: query, <<: *text}
  - &behind
    Fuseline-Audit-Behind: {description: 'Set when the answer may lack the newest records, and says why.', <<: *text}
  - &unknownTenant
    Fuseline-Unknown-Tenant: {description: 'Each tenant that was asked for and is not in the config, in quotes.', <<: *text}
  - &noAuditor
    description: 'not_found: only the admin listener of the process that runs the auditor has this route.'
    content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}

paths:
  /admin/v1/admission:
    servers: *admin
    get:
      <<: *operator
      operationId: getAdmission
      summary: Get the fleet's latency, ceiling and shedding by class
      responses:
        <<: *viewErrors
        '200':
          description: The figures of the last window_seconds.
          content: {application/json: {schema: {$ref: '#/components/schemas/Admission'}}}
  /admin/v1/usage:
    servers: *admin
    get:
      <<: *operator
      operationId: getUsage
      summary: Count the billed lookups and their cost, by whole UTC days
      parameters:
        - *from
        - *to
        - *tenant
        - {name: by, in: query, description: 'Any of provider (the default), country, tenant, feature and day, with commas between them.', <<: *text}
      responses:
        <<: *viewErrors
        '200':
          description: Every day that the range touches, or the last 30, and today's budgets.
          headers: *unknownTenant
          content: {application/json: {schema: {$ref: '#/components/schemas/Usage'}}}
  /admin/v1/processes:
    servers: *admin
    get:
      <<: *operator
      operationId: listProcesses
      summary: List the running processes, with their configs and clocks
      responses:
        <<: *viewErrors
        '200':
          description: Those heard in the last few seconds. The first release's are not listed.
          content: {application/json: {schema: {$ref: '#/components/schemas/ProcessList'}}}
  /admin/v1/breakers:
    servers: *admin
    get:
      <<: *operator
      operationId: listBreakers
      summary: List the breakers
      responses:
        <<: *viewErrors
        '200':
          description: Each is closed, open or half_open. The country * is a whole provider. A token that is confined to tenants gets no traffic, and only the countries where calls are stopped.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerList'}}}
  /admin/v1/breakers/open:
    servers: *admin
    post:
      <<: *operator
      operationId: openBreaker
      summary: Hold a breaker open until it is released or reset
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BreakerOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: Applied.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
        '202':
          description: Stored, and not yet applied by a fuser.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
  /admin/v1/breakers/release:
    servers: *admin
    post:
      <<: *operator
      operationId: releaseBreaker
      summary: Let probes decide about a breaker that was held open
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BreakerOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: Applied.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
        '202':
          description: Stored, and not yet applied by a fuser.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
  /admin/v1/breakers/reset:
    servers: *admin
    post:
      <<: *operator
      operationId: resetBreaker
      summary: Close a breaker, and forget its calls and cooldowns
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BreakerOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: Applied.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
        '202':
          description: Stored, and not yet applied by a fuser.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
  /admin/v1/breakers/drill:
    servers: *admin
    post:
      <<: *operator
      operationId: drillBreaker
      summary: Rehearse an outage on a breaker
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BreakerOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: Applied.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
        '202':
          description: Stored, and not yet applied by a fuser.
          content: {application/json: {schema: {$ref: '#/components/schemas/BreakerReceipt'}}}
  /admin/v1/replay:
    servers: *admin
    post:
      <<: *operator
      operationId: replayOutcomes
      summary: Run recorded outcomes through other breaker rules
      description: It changes nothing, so a viewer may ask.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/ReplayRequest'}}}
      responses:
        <<: *viewErrors
        '200':
          description: What happened, beside what would have.
          content: {application/json: {schema: {$ref: '#/components/schemas/Replay'}}}
        '413': {$ref: '#/components/responses/TooLarge'}
  /admin/v1/holds:
    servers: *admin
    get:
      <<: *operator
      operationId: listHolds
      summary: List the verdicts that are not final
      description: Those whose decision is hold come first, and each part is oldest first. Pages skip and repeat nothing while holds change.
      parameters:
        - *tenant
        - {name: feature, in: query, description: Separate several with commas., <<: *text}
        - *country
        - {name: decision, in: query, description: 'hold, step_up or allow. Separate several with commas.', <<: *text}
        - {name: status, in: query, description: Separate several with commas., <<: *text}
        - *limit
        - {name: after, in: query, description: The next of the page before., <<: *text}
        - {name: id, in: query, description: 'Only this verification. It needs tenant, and goes with no other filter.', schema: {type: string}}
      responses:
        <<: *viewErrors
        '200':
          description: The holds, without their numbers.
          headers: *unknownTenant
          content: {application/json: {schema: {$ref: '#/components/schemas/HoldList'}}}
  /admin/v1/holds/case:
    servers: *admin
    get:
      <<: *operator
      operationId: showHold
      summary: Show a hold with its number, account and metadata
      description: The look is audited.
      parameters:
        - {name: tenant, in: query, required: true, <<: *text}
        - {name: id, in: query, required: true, <<: *text}
      responses:
        <<: *viewErrors
        '200':
          description: The hold, and what the providers said when an operator last had them asked.
          content: {application/json: {schema: {$ref: '#/components/schemas/HoldCase'}}}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': *notFound
  /admin/v1/holds/recheck:
    servers: *admin
    post:
      <<: *operator
      operationId: recheckHold
      summary: Ask every provider about a hold now
      description: >-
        The calls are live, billed and audited. Bad news makes a revision. A clean answer ends only a hold that was waiting for that provider.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/RecheckOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: The hold as the answers leave it. If they take over 30 seconds, recheck has no ended_at, and the case has them later.
          content: {application/json: {schema: {$ref: '#/components/schemas/HoldCase'}}}
        '404': *notFound
        '429': {$ref: '#/components/responses/TooManyRequests'}
  /admin/v1/holds/settle:
    servers: *admin
    post:
      <<: *operator
      operationId: settleHold
      summary: End a hold with allow, step_up or deny
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Settlement'}}}
      responses:
        <<: *actErrors
        '200':
          description: The hold as settled.
          content: {application/json: {schema: {$ref: '#/components/schemas/Hold'}}}
        '404': *notFound
        '409':
          description: 'id_conflict: the verdict is not at the revision that was named, was revised meanwhile, or has its providers being asked.'
          content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
  /admin/v1/shrink:
    servers: *admin
    post:
      <<: *operator
      operationId: shrinkStorage
      summary: Lower the fleet's retention and replicas to those in this process's config
      description: What is beyond the new limits is deleted. A process that starts lowers none by itself.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/ShrinkOrder'}}}
      responses:
        <<: *actErrors
        '200':
          description: The limits that were lowered, or with dry_run would be.
          content: {application/json: {schema: {$ref: '#/components/schemas/Shrunk'}}}
  /admin/v1/history/search:
    servers: *admin
    post:
      <<: *operator
      operationId: searchAllHistory
      summary: Find verdicts by number, account or id
      description: It needs the analyst or operator role. The audit log records who looked, and never the number or account.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/OperatorSearch'}}}
      responses:
        <<: *actErrors
        '200':
          description: Newest first. The last page has no next.
          content: {application/json: {schema: {$ref: '#/components/schemas/Page'}}}
  /admin/v1/history/case:
    servers: *admin
    post:
      <<: *operator
      operationId: getCase
      summary: Get one verification whole, with each revision explained, its cost, feedback and notes
      description: It needs the analyst or operator role. The audit log records who looked at which id.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/CaseID'}}}
      responses:
        <<: *actErrors
        '200':
          description: >-
            Revisions are newest first. A revision's policy is current, earlier or unknown; if unknown, its rules are only
            the names of those that held. archive is kept, expired (only a hold has it), unavailable or none (the fleet runs no
            archivist); unless it is kept, there is no feedback or note, and early revisions and some cost may be missing.
          content: {application/json: {schema: {$ref: '#/components/schemas/Case'}}}
        '404': *notFound
  /admin/v1/history/notes:
    servers: *admin
    post:
      <<: *operator
      operationId: addNote
      summary: Leave a note of up to 1000 characters on a verification
      description: It needs the analyst or operator role. The audit log records who left a note on which id, and never its text.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewNote'}}}
      responses:
        <<: *actErrors
        '200':
          description: All of the verification's notes, oldest first.
          content: {application/json: {schema: {$ref: '#/components/schemas/NoteList'}}}
        '404': *notFound
        '409':
          description: 'id_conflict: it has 50 notes, or is a hold that history no longer keeps.'
          content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
  /admin/v1/history/erase:
    servers: *admin
    post:
      <<: *operator
      operationId: erasePersonAsOperator
      summary: Erase one person, by number or by account
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/OperatorErasure'}}}
      responses:
        <<: *actErrors
        '200':
          description: The person is erased.
          content: {application/json: {schema: {$ref: '#/components/schemas/Erased'}}}
  /admin/v1/webhooks:
    servers: *admin
    get:
      <<: *operator
      operationId: listEndpoints
      summary: List the webhooks, CAEP receivers and alert targets
      responses:
        <<: *viewErrors
        '200':
          description: Each is ok, failing or disabled.
          content: {application/json: {schema: {$ref: '#/components/schemas/EndpointList'}}}
  /admin/v1/webhooks/deliveries:
    servers: *admin
    get:
      <<: *operator
      operationId: listDeliveries
      summary: List the deliveries that are waiting
      parameters: [*endpoint, *from, *to, *limit]
      responses:
        <<: *viewErrors
        '200':
          description: Without their bodies.
          content: {application/json: {schema: {$ref: '#/components/schemas/DeliveryList'}}}
        '404': *notFound
  /admin/v1/webhooks/dead-letters:
    servers: *admin
    get:
      <<: *operator
      operationId: listDeadLetters
      summary: List the deliveries that were given up
      parameters: [*endpoint, *from, *to, *limit]
      responses:
        <<: *viewErrors
        '200':
          description: Without their bodies.
          content: {application/json: {schema: {$ref: '#/components/schemas/DeliveryList'}}}
        '404': *notFound
  /admin/v1/webhooks/test:
    servers: *admin
    post:
      <<: *operator
      operationId: testEndpoint
      summary: Send a sample to an endpoint
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/EndpointAction'}}}
      responses:
        <<: *actErrors
        '200':
          description: How the attempt went. It has an error unless it was delivered.
          content: {application/json: {schema: {$ref: '#/components/schemas/DeliveryAttempt'}}}
        '404': *notFound
  /admin/v1/webhooks/enable:
    servers: *admin
    post:
      <<: *operator
      operationId: enableEndpoint
      summary: Resume deliveries to a disabled endpoint
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/EndpointAction'}}}
      responses:
        <<: *actErrors
        '200':
          description: The endpoint.
          content: {application/json: {schema: {$ref: '#/components/schemas/Endpoint'}}}
        '404': *notFound
  /admin/v1/webhooks/replay:
    servers: *admin
    post:
      <<: *operator
      operationId: replayDeadLetters
      summary: Deliver dead letters again
      description: Give one of id, from and to, or all.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/DeadLetterReplay'}}}
      responses:
        <<: *actErrors
        '202':
          description: How many were queued, and how many the backlog had no room for.
          content: {application/json: {schema: {$ref: '#/components/schemas/DeadLettersReplayed'}}}
        '404': *notFound
  /admin/v1/audit/key:
    servers: *admin
    get:
      <<: *operator
      operationId: getAuditKey
      summary: Get the public key of the audit log
      responses:
        <<: *viewErrors
        '200':
          description: The key, on one line.
          headers: *behind
          content: {text/plain: *text}
        '404': *noAuditor
  /admin/v1/audit/checkpoint:
    servers: *admin
    get:
      <<: *operator
      operationId: getAuditCheckpoint
      summary: Get the newest checkpoint
      responses:
        <<: *viewErrors
        '200':
          description: A signed note.
          headers: *behind
          content: {text/plain: *text}
        '404': *noAuditor
  /admin/v1/audit/export:
    servers: *admin
    get:
      <<: *operator
      operationId: exportAudit
      summary: Export audit records
      description: CSV, and an export narrowed by anything but time and one tenant, carry no proof, and are refused to a token that is confined to tenants.
      parameters:
        - *from
        - *to
        - *provider
        - *country
        - *tenant
        - {name: type, in: query, description: Record types; separate several with commas., <<: *text}
        - {name: id, in: query, description: 'With one tenant, gives a receipt for this verification.', <<: *text}
        - {name: format, in: query, schema: {type: string, enum: [jsonl, csv], default: jsonl}}
        - {name: checkpoint, in: query, description: 'An earlier checkpoint, to prove that the log only grew since.', <<: *text}
      responses:
        <<: *viewErrors
        '200':
          description: JSON Lines whose last line is the proof, or CSV.
          headers: {<<: [*behind, *unknownTenant]}
          content: {application/jsonl: *text, text/csv: *text}
        '404': *noAuditor
  /admin/v1/audit/timeline:
    servers: *admin
    get:
      <<: *operator
      operationId: getTimeline
      summary: List the incidents of a time range
      parameters: [*from, *to, *provider, *country, *tenant]
      responses:
        <<: *viewErrors
        '200':
          description: The incidents, shedding and gaps.
          headers: *behind
          content: {application/json: {schema: {$ref: '#/components/schemas/Timeline'}}}
        '404': *noAuditor
  /admin/v1/audit/weights:
    servers: *admin
    get:
      <<: *operator
      operationId: suggestWeights
      summary: Judge each provider by tenants' feedback
      parameters:
        - *from
        - *to
        - *provider
        - *country
        - *tenant
        - {name: min_samples, in: query, description: The fewest samples to suggest a weight from., schema: {type: integer}}
      responses:
        <<: *viewErrors
        '200':
          description: Accuracy, and suggested weights as config.
          headers: *behind
          content: {application/json: {schema: {$ref: '#/components/schemas/Weights'}}}
        '404': *noAuditor
  /admin/v1/audit/backup:
    servers: *admin
    post:
      <<: *operator
      operationId: backUpAudit
      summary: Download a backup of the audit log
      requestBody:
        content: {application/json: {schema: {$ref: '#/components/schemas/BackupRequest'}}}
      responses:
        <<: *actErrors
        '200':
          description: The backup. It holds the signing key.
          headers: *behind
          content: {application/gzip: {schema: {type: string, format: binary}}}
        '404': *noAuditor
  /admin/v1/history/backup:
    servers: *admin
    post:
      <<: *operator
      operationId: backUpHistory
      summary: Download a backup of this archivist's history
      requestBody:
        content: {application/json: {schema: {$ref: '#/components/schemas/BackupRequest'}}}
      responses:
        <<: *actErrors
        '200':
          description: The backup. It holds every tenant's phone numbers.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        '404':
          description: 'not_found: only the admin listener of a process that runs an archivist has this route.'
          content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
  /admin/v1/backtest:
    servers: *admin
    post:
      <<: *operator
      operationId: backtest
      summary: Decide stored verdicts again under another policy
      description: >-
        `fuseline backtest` resolves a config file into the policy, whose shape belongs to one version and whose durations are in
        nanoseconds. Without one, the config in force is tested. The body may have 64 MiB.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BacktestRequest'}}}
      responses:
        <<: *actErrors
        '200':
          description: What would change.
          content: {application/json: {schema: {$ref: '#/components/schemas/Backtest'}}}
        '404':
          description: 'not_found: only the admin listener of a process that runs an archivist has this route.'
          content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
  /admin/v1/session:
    servers: *admin
    get:
      <<: *operator
      operationId: getSession
      summary: Get the token's name, role, permissions and tenants, and what this process offers
      responses:
        <<: *viewErrors
        '200':
          description: The session.
          content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}
  /admin/v1/playground:
    servers: *admin
    post:
      <<: *operator
      operationId: tryNumber
      summary: Verify a number with a tenant's key, once or ten times, and explain the verdict
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Trial'}}}
      responses:
        <<: *actErrors
        '200':
          description: Each run has a decision, or the problem that the tenant would have got.
          content: {application/json: {schema: {$ref: '#/components/schemas/TrialResult'}}}
  /metrics:
    servers: *admin
    get:
      tags: [service]
      security: []
      operationId: getMetrics
      summary: Get the process's Prometheus metrics
      description: They need no token, and name every tenant.
      responses:
        '200': {description: The metrics., content: {text/plain: *text}}
