# Lamproudis et al. 2021: whole notes, with no entities, markers or filter. With another tokenizer, any language.
tokenizer: KB/bert-base-swedish-cased
tagger: none
