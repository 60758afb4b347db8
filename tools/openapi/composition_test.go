package openapi_test

import (
	"testing"

	"github.com/toolgate/toolgate/tools/openapi"
)

const composed = `
openapi: 3.0.3
paths:
  /pets:
    post:
      operationId: byName
      requestBody: {content: {application/json: {schema: {oneOf: &pets [$ref: '#/components/schemas/Cat', $ref: '#/components/schemas/Dog'], discriminator: {propertyName: kind}}}}}
    put:
      operationId: byMapping
      requestBody: {content: {application/json: {schema: {oneOf: *pets, discriminator: {propertyName: kind, mapping: {cat: '#/components/schemas/Cat', dog: Dog}}}}}}
    patch:
      operationId: adopt
      requestBody: {content: {application/json: {schema: {properties: {pet: {description: , allOf: [$ref: '#/components/schemas/Pet', required: [id]]}}}}}}
components:
  schemas:
    Pet: {type: object, required: [kind], properties: {id: {type: string, readOnly: true}, kind: {type: string}}}
    Cat: {allOf: [$ref: '#/components/schemas/Pet', properties: {hunts: {type: boolean}}]}
    Dog: {allOf: [$ref: '#/components/schemas/Pet', properties: {barks: {type: boolean}}]}
`

func TestADiscriminatorChoosesAmongBranchesThatOverlap(t *testing.T) {
	b := serve(t, write(t, "pets.yaml", composed), openapi.Options{})
	b.sends("byName", `{"body":{"kind":"Cat","hunts":true}}`, `POST /pets {"kind":"Cat","hunts":true}`)
	b.refuses("byName", `{"body":{"kind":"Cat","hunts":"often"}}`, "refused")
	b.sends("byMapping", `{"body":{"kind":"dog","barks":true}}`, `PUT /pets {"kind":"dog","barks":true}`)
	b.refuses("byMapping", `{"body":{"kind":"dog","barks":1}}`, "refused")
	b.refuses("byMapping", `{"body":{"kind":"fish"}}`, "refused")
}

func TestAReadOnlyFieldIsNotRequiredByAnotherPart(t *testing.T) {
	b := serve(t, write(t, "pets.yaml", composed), openapi.Options{})
	b.sends("adopt", `{"pet":{"kind":"Cat"}}`, `PATCH /pets {"pet":{"kind":"Cat"}}`)
	b.refuses("adopt", `{"pet":{}}`, "kind")
}
