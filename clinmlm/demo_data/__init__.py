"""Made-up notes for `clinmlm demo` and the tutorial. A model wrote them all, and no patient is real.

`notes.jsonl` is an export of notes, and `new_notes.jsonl` what the next day adds to it.

`annotated.jsonl` holds other patients' notes, which are model-labelled. Of every six, one is for dev and one for test.
Each span says whether it is negated and whose it is, and has one of these types:

- `problem`: a disease, a symptom, an abnormal finding or an organism.
- `drug`: a drug, a class of drugs or a vaccine, without its dose.
- `test`: a measurement, a laboratory test, an image or a tracing, without its result.
- `procedure`: an operation, an endoscopy, a biopsy, or a treatment other than a drug.

A span takes in a site or a kind that stands just before it, as in "chest pain" and "acute cholecystitis", but no side
or severity. Headings, and general words such as "treatment", are not marked.
"""
