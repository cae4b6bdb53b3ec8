openapi: 3.1.0
info:
  title: Paddock gate
  version: "1"
  description: >-
    What players, hosts and backends ask of paddock-gate; gate.md is the manual. Answers may gain fields.
    A request with an unknown field is refused.
servers:
  - url: http://127.0.0.1:7800
paths:
  /healthz:
    get:
      summary: Whether this gate should be sent players
      x-scope: open
      responses:
        "200":
          description: It should.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        default: {$ref: "#/components/responses/Refusal"}
  /metrics:
    get:
      summary: Prometheus metrics
      x-scope: full
      security: [{backend: []}]
      responses:
        "200": {description: The text format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/ping:
    get:
      summary: Something to time
      x-scope: open
      responses:
        "204": {description: Nothing.}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/catalog:
    get:
      summary: What there is to play, and how to sign in
      x-scope: open
      responses:
        "200": {description: The catalog., content: {application/json: {schema: {$ref: "#/components/schemas/Catalog"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/sign-in:
    post:
      summary: Exchange a credential for a token
      x-scope: open
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [authority, credential]
              properties:
                authority: {$ref: "#/components/schemas/Authority"}
                credential: {type: string, maxLength: 16384}
                name: {$ref: "#/components/schemas/DisplayName"}
      responses:
        "200":
          description: Signed in.
          content:
            application/json:
              schema:
                type: object
                required: [token, player, name, expires_in_ms]
                properties:
                  token: {type: string}
                  player: {type: string}
                  name: {$ref: "#/components/schemas/DisplayName"}
                  expires_in_ms: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/characters:
    get:
      summary: The caller's characters
      x-scope: open
      security: [{player: []}]
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [characters, limit]
                properties:
                  characters: {type: array, items: {$ref: "#/components/schemas/Character"}}
                  limit: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      summary: Create a character
      x-scope: open
      security: [{player: []}]
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/DisplayName"}}}
      responses:
        "200":
          description: The account already has one of this name.
          content: {application/json: {schema: {$ref: "#/components/schemas/Character"}}}
        "201": {description: Created., content: {application/json: {schema: {$ref: "#/components/schemas/Character"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/characters/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    delete:
      summary: Delete a character
      x-scope: open
      security: [{player: []}]
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/stream:
    get:
      summary: A WebSocket of hints, which may be lost
      x-scope: open
      security: [{player: []}]
      responses:
        "101": {description: Each message is a JSON object with a `type`.}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/players/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: A player's account
      x-scope: full
      security: [{backend: []}]
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/players/{id}/suspension:
    parameters: [{$ref: "#/components/parameters/Id"}]
    put:
      summary: Suspend a player
      x-scope: full
      security: [{backend: []}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                reason: {type: string, maxLength: 512, description: Shown to the player.}
                duration_ms: {type: integer, minimum: 1, description: Without it the suspension lasts until it is lifted.}
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      summary: Lift a suspension
      x-scope: full
      security: [{backend: []}]
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    player: {type: http, scheme: bearer, description: A token from /v1/sign-in.}
    backend: {type: http, scheme: bearer, description: A token from `backends`.}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Refusal:
      description: The gate said no. After 429 or 503, try again later; Retry-After may say when.
      x-codes:
        - invalid_json
        - invalid_request
        - unauthorized
        - token_expired
        - invalid_credential
        - forbidden
        - suspended
        - unknown_authority
        - unknown_character
        - unknown_player
        - too_many_characters
        - too_many_streams
        - too_many_connections
        - request_timeout
        - rate_limited
        - store_unavailable
        - draining
        - internal
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Account:
      description: The account as it is now.
      content:
        application/json:
          schema:
            type: object
            required: [player, name, authority, created_at_ms, characters, suspended]
            properties:
              player: {type: string}
              name: {$ref: "#/components/schemas/DisplayName"}
              authority: {$ref: "#/components/schemas/Authority"}
              subject: {type: string, description: The `sub` of a JWT.}
              created_at_ms: {type: integer}
              characters: {type: array, items: {$ref: "#/components/schemas/Character"}}
              suspended: {type: boolean}
              suspension:
                type: object
                properties: {reason: {type: [string, "null"]}, until_ms: {type: [integer, "null"]}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: object, required: [code, message], properties: {code: {type: string}, message: {type: string}}}
    Authority: {enum: [anonymous, jwt, development]}
    DisplayName: {type: string, minLength: 1, maxLength: 64, description: A player's own text. Never show it as markup.}
    Character:
      type: object
      required: [id, name]
      properties: {id: {type: string}, name: {$ref: "#/components/schemas/DisplayName"}}
    Catalog:
      type: object
      required: [revision, authorities, fleets, queues, regions]
      properties:
        revision: {type: string, description: The same for the same content.}
        authorities: {type: array, items: {$ref: "#/components/schemas/Authority"}}
        fleets:
          type: array
          items:
            type: object
            required: [name, version, content, available, reason, regions]
            properties:
              name: {type: string}
              version: {type: [string, "null"]}
              content: {type: [string, "null"]}
              available: {type: boolean}
              reason: {enum: [no_hosts, updating, full, null]}
              regions: {type: array, items: {type: string}, description: Those with room.}
        queues:
          type: array
          items:
            type: object
            required: [name, fleet, size, min_size]
            properties: {name: {type: string}, fleet: {type: string}, size: {type: integer}, min_size: {type: integer}}
        regions:
          type: array
          items:
            type: object
            required: [name, ping]
            properties:
              name: {type: string}
              ping: {type: string, description: "A URL, which may be relative to the gate's."}
