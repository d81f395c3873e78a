openapi: 3.1.0
info:
  title: streamlearn
  description: One running pipeline. Requests from other sites' pages get a 403.
security: [{bearer: []}, {basic: []}]
paths:
  /events:
    post:
      operationId: postEvents
      summary: Add events to the stream, and get their predictions.
      description: A record that is sent again unchanged gets its first answer, within `http.remember` records.
      requestBody: {$ref: "#/components/requestBodies/Records"}
      responses:
        "200": {$ref: "#/components/responses/Predictions"}
        "422": {$ref: "#/components/responses/SomeRejected"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Busy"}
        4XX: {$ref: "#/components/responses/Refused"}
  /labels:
    post:
      operationId: postLabels
      summary: Add label records, each with its event's id.
      requestBody: {$ref: "#/components/requestBodies/Records"}
      responses:
        "200":
          description: They are in the stream. One that has no event yet waits for it.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Accepted"
                  - {type: array, items: {$ref: "#/components/schemas/Accepted"}}
        "422": {$ref: "#/components/responses/SomeRejected"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Busy"}
        4XX: {$ref: "#/components/responses/Refused"}
  /tables/{name}:
    post:
      operationId: postRows
      summary: Add rows to a table whose source is `http`. One with `__deleted` true deletes its key's row.
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
      requestBody: {$ref: "#/components/requestBodies/Records"}
      responses:
        "200":
          description: They are stored, and later events see them.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Accepted"
                  - {type: array, items: {$ref: "#/components/schemas/Accepted"}}
        "422": {$ref: "#/components/responses/SomeRejected"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Busy"}
        4XX: {$ref: "#/components/responses/Refused"}
  /predict:
    post:
      operationId: predict
      summary: Ask the champion. Nothing is learned, counted or published.
      parameters:
        - {name: explain, in: query, description: How many reasons., schema: {type: integer}}
        - {name: top, in: query, description: How many classes., schema: {type: integer}}
        - $ref: "#/components/parameters/Partition"
      requestBody: {$ref: "#/components/requestBodies/Records"}
      responses:
        "200": {$ref: "#/components/responses/Predictions"}
        "503": {$ref: "#/components/responses/Refused"}
        4XX: {$ref: "#/components/responses/Refused"}
  /ping:
    get:
      operationId: ping
      summary: Whether the process lives.
      security: []
      responses:
        "200": {description: It does.}
  /ready:
    get:
      operationId: ready
      summary: Whether records are flowing.
      security: []
      responses:
        "200": {description: They are.}
        "503": {description: "They are not, for the `reason` given."}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics.
      responses:
        "200": {description: The text format., content: {text/plain: {}}}
  /:
    get:
      operationId: dashboard
      summary: The dashboard.
      responses:
        "200": {description: The page., content: {text/html: {}}}
  /view:
    get:
      operationId: view
      summary: What the dashboard draws. Its shape may change in any release.
      parameters: [{$ref: "#/components/parameters/Partition"}]
      responses:
        "200": {description: The view., content: {application/json: {}}}
  /static/{name}:
    get:
      operationId: script
      summary: One of the dashboard's scripts.
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: The script., content: {text/javascript: {}}}
        4XX: {$ref: "#/components/responses/Refused"}
  /openapi.json:
    get:
      operationId: openapi
      summary: This description.
      responses:
        "200": {description: OpenAPI 3.1., content: {application/json: {}}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password.}
  parameters:
    Partition:
      name: partition
      in: query
      description: "With `scale: per_partition`, whose model."
      schema: {type: integer}
  requestBodies:
    Records:
      required: true
      content:
        application/json:
          schema:
            anyOf: [{type: object}, {type: array, items: {type: object}, maxItems: 1000}]
  responses:
    Predictions:
      description: One for a record, or a list for a list.
      content:
        application/json:
          schema:
            anyOf:
              - $ref: "#/components/schemas/Prediction"
              - {type: array, items: {$ref: "#/components/schemas/Prediction"}}
    SomeRejected:
      description: A record is bad. For a list, the others were taken, and each has its answer.
      content:
        application/json:
          schema:
            anyOf: [{$ref: "#/components/schemas/Error"}, {type: array, items: {type: object}}]
    Busy:
      description: Overloaded, or not ready. Send the same records again.
      headers:
        Retry-After: {description: In seconds., schema: {type: integer}}
    Refused:
      description: Refused, with the reason.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Error:
      type: object
      required: [error]
      properties: {error: {type: string}}
    Accepted:
      type: object
      required: [accepted]
      properties: {accepted: {const: true}}
    Prediction:
      type: object
      required: [prediction]
      properties:
        id: {description: "The event's own, or else its position."}
        prediction: {description: "A class, a number or an action, or null before the model has an answer."}
        probability: {type: [number, "null"], description: "Of the predicted class, or with which the action was drawn."}
        score: {type: [number, "null"], description: "Of the positive class, or the action's expected reward."}
        label: {description: "The event's own, if it came with one."}
        learner: {type: string}
        learned: {type: integer, description: The records learned before this answer.}
        decision: {type: string, description: "With `decide`."}
        rule: {type: [string, "null"], description: "The one that held, or null for `otherwise`."}
        let_through: {type: boolean, description: "Whether it got `otherwise` in spite of its rule."}
        skipped: {const: true, description: "`where` left the event out."}
        lower: {type: [number, "null"]}
        upper: {type: [number, "null"]}
        fields: {type: object}
        top: {type: array, items: {type: object}}
        actions: {type: array, items: {type: object}, description: "A bandit's, with their chances."}
        explain: {type: array, items: {type: object}}
        learners: {type: object}
        model_version: {type: integer, description: "With `scale: shared`."}
        unseen_transforms:
          description: "From `/predict`, with `scale: shared`: the windows that another worker has."
          type: array
          items: {type: string}
        unknown_fields:
          description: "From `/predict`, if there are any: fields that the model has never seen."
          type: array
          items: {type: string}
        absent_fields:
          description: "From `/predict`, if there are any: fields that it uses, and was not sent."
          type: array
          items: {type: string}
