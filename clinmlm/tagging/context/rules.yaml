# The built-in context rules for English notes. Your own files have the same form, and win where a phrase is in both.
#
# Case and hyphens do not count, and the longest phrase wins. `(a|b|)` stands for a, b or nothing, `<kin>` for any
# phrase of that list, and `<number>` and `<year>` for any such. `false_cues` hold a cue and mean nothing. `ends` end a
# scope, by value or under `all`. A section that sets an attribute ends with its paragraph or list.
#
# A trigger's keys, beside `sets` and `cues`:
#   scope         forward (the default), backward or both; either, which is backward where the cue ends its clause;
#                 self, as in "nontender"; box, for an empty check box; or answer. Any cue that ends a field, as in
#                 "Diabetes: mother", speaks of its label, and an answer does only that.
#   words, until  the most words in the scope, and more phrases that end it
#   unless        phrases shortly before the cue that cancel it
#   only_types, except_types  the entities that it speaks of: by default all but anatomical_site, and never times
#   weak          if true, it overrules a heading but no other trigger
version: 1

lists:
  # An `either` cue speaks of what is before it when one of these follows.
  closer: [",", ".", ";", ")", "(", "-", "(and|but|by|on|in|at|with|after|as|since|due|because|per|today|yesterday|overnight|last|so|or)",
    "(when|while|during|given|from|until|prior|before|secondary|now|via|based|over|upon|though|although|however|without|following)"]
  # A short line is an item of a list, unless it ends in one of these.
  leader: any, known, acute, recent, new, significant, further, other, focal, denies, (is|are|was|were|has|had|have|with|reports|shows) no
  # A heading that only this follows has said all.
  nothing: none, nil, negative, noncontributory, non-contributory, unremarkable, unknown
  conjunction: and, or, nor, &
  be: is, are, was, were, has been, have been, had been, remains, remained, appears, appear, appears to be
  not: not, never
  dont: (do|does|did|has|have|had|is|was|are|were|could|would) not, (don|doesn|didn|hasn|haven|hadn|isn|wasn|aren|weren|couldn)'t
  subject: he, she, patient, pt, the patient, the pt, i, they
  whose: his, her, the, their, my, patient's, pt's, the patient's, a, one, both, two
  kin: >-
    mother, father, mom, mum, dad, parent, sister, brother, sibling, son, daughter, aunt, uncle, cousin, niece, nephew,
    grandmother, grandfather, grandparent, grandma, grandpa, grandson, granddaughter, grandchild, wife, husband, spouse,
    partner, girlfriend, boyfriend, fiance, fiancee, friend, roommate, coworker, co-worker, colleague, neighbor, neighbour, classmate,
    stepmother, stepfather, twin, (a|close|degree|blood|one) relative, family member, caregiver, parents, sisters, brothers, siblings, sons, daughters, aunts,
    uncles, cousins, grandparents, grandchildren, relatives, family members, friends, mgm, mgf, pgm, pgf, (his|her|my|their) (dog|cat), ex-wife, ex-husband, in-law
  side: maternal, paternal, older, younger, elder, twin, half, late, first-degree
  tells: >-
    reports, reported, report, states, stated, state, says, said, notes, noted, noticed, notices, denies, denied, deny, feels, felt, thinks,
    thought, believes, describes, described, called, calls, brought, brings, found, witnessed, observed, requests, asks, asked, agrees,
    agreed, understands, endorses, mentions, tells, told, gave, gives, helps, manages, administers, confirms, is concerned, was concerned,
    are concerned, concerned, is worried, worried, at bedside, at the bedside, present, is present, was present, has noticed, was informed,
    were informed, was told, was instructed, was advised, was updated, educated, was educated, counseled, was counseled,
    (also|both) (reports|report|deny|denies|notes), is agreeable, are agreeable, spoke, assists, provides, provided, interpreted
  count: <number>, a, one, two, three, four, five, six, seven, eight, nine, ten, twelve, fifteen, twenty, thirty, several, many, few, some
  month: >-
    january, february, march, april, may, june, july, august, september, october, november, december,
    jan, feb, mar, apr, jun, jul, aug, sep, sept, oct, nov, dec
  ticked: "[x], ☒, ☑"
  unticked: "[ ], ☐"
  ailing: diabetic, hypertensive, asthmatic, epileptic, alcoholic, obese, depressed, demented
  cause: due to, secondary to, from, related to, because of, caused by, in the setting of
  history: history, hx, h/o, pmh, pmhx
  seen: >-
    seen, identified, noted, found, present, detected, appreciated, visualized, visualised, demonstrated, evident, observed, palpable,
    palpated, elicited, heard, reported, apparent, visible, shown, confirmed, isolated, documented, felt, audible, encountered, revealed
  exclude: rule out, exclude, r/o
  excluded: ruled out, excluded, r/o, r/o'd
  calls: call, return, come back, notify, seek, contact (us|your|the|our|his|her), go to the (er|ed|emergency|nearest|hospital)

triggers:
  # Negation
  - sets: negated
    cues: >-
      no, no evidence, no signs, low suspicion (of|for), denies, deny, denying, without, w/o, neither, nor, never, negative for, neg for, -ve for, free of, free from, absence of,
      lack of, lacks, lacked, devoid of, clear of, unremarkable for, noncontributory for, non-contributory for, nil, sans, zero, ø, ∅,
      (no|without|w/o) (evidence|signs|sign|suggestion|suspicion|concern|indication|findings|features) (of|for|to suggest|suggestive of|that),
      (fails|failed|fail) to (reveal|show|demonstrate|identify|detect|find), resolution of, disappearance of, ruled out for, rules out, excludes,
      (argues|argue|speaks) against, pertinent negatives, negatives, <dont> (,|) however (,|) (have|show|report), no known (drug|) allergies to,
      (ruled|rules) (him|her|the patient) out for, no longer (has|have|having|with|meets|complains of|reports|feels|experiences|requires),
      <not> (have|has|had|having|show|shown|showing|reveal|demonstrate|exhibit|experience|experienced|experiencing|develop|developed),
      <dont> (have|had|having|show|shown|showing|reveal|demonstrate|exhibit|experience|experienced|experiencing|develop|developed),
      <dont> (report|endorse|complain|complained|complaining|notice|noticed|describe|suggest|indicate|support|see|find|identify|detect),
      <dont> (appreciate|feel|meet|carry|suffer from|suffered from|get), no longer suffers from,
      <dont> (been diagnosed|been having|appear|seem|think|believe|suspect|known to|associated with|accompanied by),
      <dont> (consistent with|suggestive of|diagnostic of|indicative of|compatible with|concerning for|suspicious for|thought to|felt to),
      not (consistent with|suggestive of|diagnostic of|indicative of|compatible with|concerning for|suspicious for|known to|associated with),
      not (complaining of|diagnosed with|accompanied by|suffering from), (never|not) (diagnosed|suffered from), (patient|pt) denies, (cannot|can't|unable to) (see|find|identify|appreciate|detect)
  - sets: negated
    words: 5
    until: [",", "(and|for|to|because|due|with|after|since|until|by|despite|from|as|at|when)"]
    cues: not, <dont>, rather than, instead of, as opposed to
  - sets: negated
    until: (for|to|because|due|with|after|since|until|despite|as|at|when)
    cues: >-
      (<not>|<dont>) (currently|been|) (on|take|takes|taking|taken|took|use|using|used|require|required|requiring|need|receive|received|undergo),
      (denies|denied) (being on|taking|using)
  - sets: negated
    scope: either
    cues: denied, ruled out, excluded
  - sets: negated
    scope: backward
    until: (and|with|for)
    cues: (was|is|has been) (ruled out|excluded|denied|absent)
  - sets: negated
    scope: either
    words: 6
    until: [",", with, in, of]
    except_types: []
    cues: absent
  - sets: negated
    scope: backward
    words: 10
    until: [with, for]
    cues: >-
      (not|<dont>|<dont> been|no longer|never) <seen>, (none|nil) <seen>, (listed|entered|recorded) in error, (has|have|had) (resolved|subsided|cleared|disappeared|gone),
      (were|have been|are) (ruled out|excluded|denied|absent)
  - sets: negated
    scope: either
    words: 6
    until: [",", with, for]
    cues: (now|since|which|which has|which has since|which has now|completely|) resolved, subsided, disappeared
  - sets: negated, certain, current
    except_types: anatomical_site, procedure
    scope: either
    words: 7
    until: (,|with|has|on)
    cues: (<be>|) (negative|neg), -ve, nonreactive, non-reactive, undetectable
  - {sets: negated, cues: "<be> (negative|neg) for"}
  - sets: negated
    scope: backward
    words: 1
    cues: free
  - sets: negated
    only_types: medication, procedure
    scope: either
    words: 6
    until: [",", for, because, due, and, with]
    cues: declined, declines, refused, refuses, (not|<dont>|<dont> been|never) (done|performed|given|started|needed|required|indicated|obtained)
  - sets: negated
    scope: self
    cues: >-
      afebrile, apyrexial, anicteric, atraumatic, acyanotic, painless, nontender, nondistended, nondiabetic, nonsmoker, nonicteric,
      nonerythematous, nonedematous, nonlabored, unlabored, nonpregnant, nontoxic, nonfocal, nonradiating,
      never (smoker|smoked), no known (drug|medication|) (allergies|allergy),
      non (tender|distended|diabetic|smoker|icteric|erythematous|edematous|labored|pregnant|toxic|focal|radiating|hypertensive|obese)
  - sets: negated
    scope: box
    words: 5
    until: ["[", "]", "( +", "+ )", "- )", "☒", "☑", "☐", ":"]
    cues: ["[ ]", "☐", "(-)", "[-]"]
  - {sets: negated, scope: backward, words: 6, until: "(☒|☑|☐|])", cues: "<unticked> yes <ticked> no, yes <unticked> no <ticked>"}
  # What a denial does not reach: `no retinopathy from diabetes`, `no hypoglycemia on insulin`, `no fever, gout is stable`.
  - {sets: not_negated, words: 3, until: "(,|<conjunction>)", cues: from}
  - {sets: "not_negated, certain", only_types: disease_disorder, words: 3, until: "(,|<conjunction>|<kin>|having|family|for)", cues: "his, her"}
  - {sets: "not_negated, current", only_types: medication, words: 3, until: "(,|.)", unless: "if, was, were, had, having", cues: "on"}
  - sets: not_negated, current
    only_types: disease_disorder
    scope: either
    words: 4
    until: (,|<conjunction>|on|with)
    unless: no, if, was, were
    cues: (<be>|) (well|poorly|diet|) controlled, (is|remains) (stable|uncontrolled|active)
  - sets: not_negated, certain, current
    scope: backward
    words: 6
    until: (,|<conjunction>|with)
    unless: if, no
    cues: (was|is|came back) positive
  # A test that has a result was done: `no fever, and lactate is 1.2`.
  - {sets: not_negated, only_types: procedure, scope: backward, words: 4, until: "(,|<conjunction>|no)", cues: "<be> (<number>|normal)"}
  - {sets: "negated, certain", scope: answer, cues: "no, none, n, false, never, denies, denied, nil, none (known|reported)"}
  - {sets: "negated, historical", cues: "no (known|) <history>"}
  - {sets: "not_negated, certain", scope: answer, cues: "yes, y, true, present, positive, confirmed"}

  # Certainty
  - sets: uncertain
    except_types: anatomical_site, procedure, medication
    words: 12
    until: (with|given|on|after|will|recommend|start|started|in the setting|for|due to|secondary to)
    unless: no, not, without, negative, nothing
    cues: >-
      possible, possibly, poss, (likely|possibly|probably|presumably|perhaps|maybe) <cause>,
      (may|might|could|thought to|felt to|believed to|presumed to|suspected to) be <cause>, probable, probably, prob, presumed, presumably, presumptive, questionable, questionably, question of,
      question, query, suspect, suspects, suspicion (of|for|that), suspicious (for|of), (concern|concerns|concerning|concerned) (for|about|that),
      worrisome for, suggestive of, suggests, suggesting, suggest, perhaps, maybe, possibility of, equivocal for, indeterminate for, c/f,
      (may|might|could) (also|well|) (be|have|represent|reflect|indicate|suggest), (appears|appear|seems|seem) to (have|represent),
      (thought|felt|believed|presumed) to (be|have|represent), (unclear|uncertain|unsure|not clear|not sure|unknown|not certain) (if|whether),
      whether, consider, considering, favor, favors, favored to, favoring, doubt, i think, we think, likely (represents|has)
  - sets: uncertain
    except_types: anatomical_site, procedure, medication
    cues: >-
      rule out, r/o, to exclude, (cannot|can not|can't|could not|unable to|difficult to|<dont>) (entirely|completely|definitely|) <exclude>,
      differential (diagnosis|diagnoses|) (includes|include|including|of|is|would include), ddx,
      (evaluate|evaluated|evaluation|eval|assess|assessed|workup|work-up|worked up|investigated) for
    until: (with|given|after|will|showed|shows|revealed|was|is)
  - sets: uncertain
    except_types: anatomical_site, procedure, medication
    scope: either
    words: 8
    until: (with|given|on|after|will)
    unless: no, not, without
    cues: ["likely", "unlikely", "suspected", "doubtful", "?"]
  - sets: uncertain
    except_types: anatomical_site, procedure, medication
    scope: backward
    words: 8
    until: [with]
    cues: >-
      (cannot|can not|can't|could not|should|must|needs to|need to|to|is to|yet to) be (entirely|completely|definitely|) (<excluded>|considered),
      (not|<dont>|<dont> been) (yet|entirely|completely|definitely|) <excluded>, not yet confirmed, unconfirmed,
      <be> (also|still|) (possible|probable|questionable|equivocal|uncertain|a possibility|a consideration|considered|being considered),
      <be> (in|on) the differential, may be present
  - {sets: uncertain, except_types: "anatomical_site, procedure, medication", scope: both, words: 4, until: [",", with], cues: "versus, vs, vs."}
  - {sets: uncertain, only_types: disease_disorder, words: 1, cues: borderline}
  - {sets: uncertain, scope: answer, cues: "unknown, unsure, unclear, uncertain, pending"}

  # Temporality
  - sets: historical
    cues: >-
      <history>, (<history>|history significant|history notable|history remarkable) (of|for), (past|prior|previous|remote) (medical|surgical|) history,
      psh, pshx, (previously|formerly) (had|diagnosed with|treated for), used to (have|be), (recovered|cured) (from|of), survivor of
    until: (on|taking|takes|has)
  - sets: historical
    words: 5
    until: [",", "(with|and|for|on|showed|shows|revealed|demonstrated|was|is|has)"]
    cues: previous, prior, former, formerly, remote, old, healed, childhood, past, ex
  - {sets: historical, scope: backward, words: 4, until: [",", "(with|his|her|a|the|and|no)"], cues: "(history|hx) (,|and|or|)"}
  - sets: historical
    words: 10
    until: (with|on)
    cues: status post, s/p
  - sets: historical
    scope: either
    words: 10
    cues: in the (remote|distant|) past, previously, as a (child|teenager|teen|kid|baby), as an infant, (in|during) (childhood|infancy|adolescence)
  - sets: historical
    scope: backward
    words: 7
    until: [",", since]
    unless: diagnosed, diagnosis, dx, since, began, started, onset, starting, beginning
    cues: >-
      <count> (years|year|yrs|yr|months|decades) (ago|earlier|previously), (years|decades) ago, in (<month>|) <year>, last year,
      at (the|) age (of|) <number>, (during|in|with) (her|a|) (first|second|third|last|previous|prior) (pregnancy|child|baby),
      before (his|her) (transplant|bypass|weight loss)
  - sets: historical
    scope: backward
    words: 6
    until: [with]
    cues: (in|into) (complete|full|) remission, by history, cured
  - sets: historical
    only_types: medication
    scope: either
    words: 8
    until: [", (<closer>|start|started|continue|continued|begin)", "(start|started|starting|begin|began|continue|continued|continues)",
      "(add|added|resume|resumed|increase|increased|switched|switch|changed|for|to|on|takes|taking|in favor|replaced|given)"]
    cues: >-
      stop, stopped, stopping, discontinue, discontinued, discontinuing, discontinuation of, d/c, d/c'd, d/ced, dc'd, dced, ceased, quit,
      held, hold, holding, on hold, withheld, withdrawn, completed, finished, off, off of, ran out of,
      (stopped|quit|stop|discontinued|was|had been) (taking|using), no longer (on|taking|takes|using|uses|needs|taken),
      (previously|formerly) (on|took|taking|used), used to (take|use), (switched|changed|transitioned|weaned) from, failed
  - sets: historical
    words: 2
    cues: (quit|stopped|gave up) (smoking|drinking)
    scope: self
  - sets: current
    weak: true
    cues: >-
      currently, (today|now) (,|) <subject>, now (has|with|on|having|presents|presenting), presents, presenting, presented, comes in, admitted,
      complains of, complaining of, c/o, takes, taking, still (has|having|on|takes|taking), continues (to have|on), active, ongoing, new onset, newly diagnosed
  - {sets: current, scope: answer, cues: "current, active, ongoing"}
  - sets: hypothetical
    cues: >-
      if, unless, in case, in the event, should (he|she|you|they|there|the patient|patient|any|symptoms|these|this),
      (watch|watching|monitor|monitored|monitoring|observe|observed|look out|be alert) (closely|carefully|) for, (return|warning) (precautions|signs),
      (risk|risks|chance|likelihood) (of|for), risks (include|including|included), (risks|complications) such as,
      risks (and|) benefits, to (prevent|avoid), (prevention|prophylaxis) (of|for|against), (screen|screening|screened|tested|testing|test|check|checked) for,
      (vaccinated|vaccine|vaccination|immunized|immunization) (against|for), (may|can|could|might) (cause|lead to|result in|develop|get), (asks|asked|asking|questions) about, (about|on|of) (the|) (warning|) (signs|signs and symptoms) of, (will|would) (develop|get),
      (afraid|fear|scared) of, (worried|worries|concerned) about (getting|developing), (worried|worries|afraid) (about|that|he|she), predisposed to
  # `Return for fever` is a warning, but `return for diabetes` an appointment.
  - sets: hypothetical
    except_types: anatomical_site, disease_disorder, procedure, medication
    until: follow up, followup, recheck
    cues: <calls>
  - {sets: hypothetical, cues: "(for|with) any (new|worsening|further|increased|increasing|recurrent|unusual|of the following)", unless: "no, not, negative, denies"}
  - {sets: hypothetical, words: 4, until: "(:|,|include|includes|including|are|such|-)", cues: "risk (factor|factors) for"}
  - sets: hypothetical
    words: 6
    until: [",", "(and|with)"]
    except_types: anatomical_site, medication
    cues: (as needed|prn|p.r.n.|when necessary) (for|)
  - sets: hypothetical
    scope: backward
    words: 3
    until: [",", "(and|with|for|on)"]
    except_types: anatomical_site, medication, procedure
    cues: prophylaxis, ppx, prevention, precautions, screening, screen, vaccine, vaccination, immunization, shot, risk
  - sets: hypothetical
    only_types: procedure, medication
    words: 8
    until: (,|for|to|with|given|after)
    unless: no, not
    cues: >-
      consider, considering, consideration of, possible, possibly, possibility of, candidate for, (may|might|could) (need|require|benefit from|try)
  - sets: hypothetical
    only_types: medication
    cues: (allergic|allergy|allergies|intolerant|intolerance|hypersensitivity|anaphylaxis|reaction) (to|of), avoid
    until: (takes|taking|on|so|given|start|started|use)
  - {sets: hypothetical, only_types: medication, scope: backward, words: 2, until: [",", for], cues: "allergy, allergic, intolerance"}

  # Experiencer
  - sets: other
    except_types: []
    cues: >-
      <kin>, (his|her|their) (child|children|baby|kids),
      family (medical|) (history|hx|h/o), fh, fhx, fam hx, famhx, fmh, (sick|household) (contact|contacts), donor,
      born to, (infant|baby|child|son|daughter) of, <whose> <ailing> <kin>
  - {sets: "negated, other", cues: "no (relative|relatives|family member|family members) (has|have|had|with)"}
  - {sets: other, scope: self, cues: <whose> <ailing> <kin>}
  - sets: other
    except_types: []
    cues: ["(with|by|to|for|of|from) (<whose>|) <kin> (,|) (who|whose)"]
  - sets: other
    except_types: []
    scope: backward
    words: 12
    until: (has|had|with)
    cues: >-
      in (<whose>|) (<side>|) <kin>, on (both sides|one side) of (his|her|the|my) family, (runs|run|running|ran) in (his|her|the|my) family, in (his|her|the|my) family,
      on (his|her|the|my) (mother's|father's|maternal|paternal) side
  - sets: patient
    except_types: []
    weak: true
    unless: of, in, with
    cues: (patient|pt) (has|is|was|had|takes|presents|presented|developed|himself|herself), (he|she) (himself|herself), personal (history|hx) of

false_cues:
  - <ticked> yes <unticked> no
  - yes <ticked> no <unticked>
  - (suffer|suffers|suffered|suffering) from
  - (was|is) positive for
  - risk (factor|factors)
  - (his|her|my|their) (dog|cat) (scan|bite|bit|scratch|scratched|allergy)
  - no . <number>
  - return (of|to baseline|to work|to normal|to school|visit|flow)
  - (blood|venous|on|phone|telephone) (return|call)
  - (no|without|w/o|not) (significant|interval|appreciable|definite|further|recent|major|significant interval|) (change|changes|increase|decrease|improvement|progression|worsening|relief|response|difference)
  - (not|<dont>) (only|necessarily|just|well|very|always|improve|improved|improving|respond|responding|controlled|change|changed|help|helped|tolerate|tolerated|relieved|compliant|adherent|at goal|resolved|resolve|cured|stop|stopped|discontinued|limited to|yet)
  - (not|<dont>|<dont> been|never) (well|adequately|fully|completely|) (controlled|treated|managed|resolved)
  - (partially|incompletely|mostly|nearly|almost|until) resolved
  - no (doubt|wonder|matter|better|worse|one)
  - without (difficulty|contrast|doubt|question|incident|treatment|success|delay)
  - with (or|and) without
  - whether or not
  - (gram|triple|rh|receptor|er|pr|her2|node|culture|coagulase|false|double|o) negative
  - negative (pressure|predictive|symptoms|inspiratory|balance|fluid)
  - free (air|fluid|t4|t3|water|flap|wall|gas|light|text|thyroxine)
  - (sugar|gluten|fat|salt|caffeine|lactose|disease) free diet
  - not otherwise specified
  - (as soon as|as much as|if|when|whenever|where|as) possible
  - (natural|social|smoking|present|interval|clinical|oral|travel|sexual) history
  - history (and physical|taking|of present illness|of the present illness|was obtained|obtained|is limited)
  - <count> (hour|hours|day|days|week|weeks|month|months|year|years|yr|wk|mo) (<history>|history of|hx of)
  - (recent|long|longstanding|long-standing) (history|history of)
  - (year|years|yr|yrs|month|months|week|weeks|day|days|y) old
  - prior to
  - (the|this|these) past
  - past (<count>|day|days|week|weeks|month|months|year|years|couple)
  - (days|day|weeks|week|hours|months) prior
  - ex (lap|vivo)
  - (as|even|see|know|ask|asked) if
  - if (needed|necessary|tolerated)
  - (second|secondary|chest|head) shot
  - <kin> <tells>
  - dear <kin>
  - (with|by|per|to|from|according to) (<whose>|) <kin>
  - (mother|father) of (<count>|the baby)
  - (is|as) a (mother|father|grandmother|grandfather|parent|caregiver)
  - (sister|brother) (mary|chromatid)
  - twin (pregnancy|gestation)
  - donor site

ends:
  all:
    - ";"
    - (but|however|although|though|yet|except|whereas|nevertheless|nonetheless|aside from|apart from|other than|besides|despite)
    - (presents|presenting|presented|admitted|comes in|came in|complains|complaining|c/o)
    - (,|and|so) <subject>
    - <number> )
    - in this
  negated:
    - (because|due to|secondary to|since|given|owing to|as a result of|in the setting of|cause of|cause for|causes of|source of|source for)
    - (etiology of|etiology for|reason for|explanation for|to explain|to account for|origin of|attributed to|who|which|so|therefore|thus)
    - (positive for|pos for|+|reports|endorses|admits|still|continues|remains|persistent|only|just|instead|now has|consistent with)
    - (,|and) (has|had|does have|did have|is|was|takes|on|now|currently|reported|developed|with|w/|there is|there was|there are)
    - ", (known|stable|mild|moderate|chronic|likely|probably|possible|possibly|suggesting|continue|start|started|will|history of|h/o|hx of)"
    - (of|for|from|to|with|about) (his|her|their|known|the patient's)
    - (in|for) (a|this) (patient|man|woman)
    - (treatment|therapy|medication|medications|meds|care|needed|required|indicated) for
    - (regarding|related to|relating to)
    - "(positive|positives|present) :"
    - (while|after|until|contraindication to|contraindications to)
  uncertain:
    - (because|since|who|which|known|confirmed|history|h/o)
    - (,|and|with) (no|denies)
    - in (a|this) (patient|man|woman)
    - (,|and) (has|had|is|was|continue|start)
    - (of|for|from|to) (his|her|their)
  hypothetical:
    - (because|since|given|due to|secondary to|otherwise|showed|shows|revealed)
    - (,|and) (was|has a|has known)
    - (of|for|from|to|in|about) (his|her|their|a patient|this patient)
  historical:
    - (now|today|currently|current|presently|recently|new|newly|this morning|yesterday|last night|here|seen|referred|transferred|brought)
    - (who|which|reports|states|noted|found|developed|showed|shows|revealed|then)
    - (,|and) (has|is|was)
    - (because|since|given)
    - (of|for|from|to) (his|her|their)
  other:
    - (patient|pt|himself|herself|personal)
    - (,|and) (now|currently|here|today|so|therefore)

sections:
  chief_complaint:
    headings: (chief|presenting) (complaint|complaints|concern|problem), cc, reason for (visit|admission|consultation|consult|referral|exam|examination|study)
  present_illness:
    headings: >-
      history of (the|) (present|presenting) (illness|complaint), hpi, hpc, present illness, history, brief history, interval history,
      subjective, s, clinical (history|information), indication, indications, indications for (procedure|surgery|operation)
  past_history:
    sets: historical
    headings: >-
      (past|previous|prior) (medical|surgical|psychiatric|medical and surgical|medical/surgical|ocular|obstetric|gynecologic|) (history|hx),
      (medical|surgical|psychiatric) (history|hx), pmh, pmhx, psh, pshx, pmh/psh, (past|previous|prior) (illnesses|surgeries|operations|procedures),
      (resolved|inactive|past) problems, childhood illnesses
  family_history:
    sets: other
    except_types: []
    headings: family (medical|psychiatric|health|) (history|hx), fh, fhx, fam hx, famhx, fmh, fmhx, family
  social_history:
    headings: >-
      (social|personal|personal and social|occupational|psychosocial) (history|hx), sh, shx, soc hx, social, habits,
      (family and social|social and family|family/social|social/family) history
  allergies:
    sets: hypothetical
    except_types: anatomical_site, disease_disorder, procedure
    headings: (drug|medication|known|food|) (allergies|allergy), allergies (to medications|and reactions|and intolerances), adverse (drug|) reactions, intolerances
  medications:
    headings: >-
      (current|home|discharge|admission|outpatient|active|present|inpatient|) (medications|meds|medication list|medicines),
      (medications|meds) (on|at) (admission|discharge|home), medication, rx, drug history
  past_medications:
    sets: historical
    only_types: medication
    headings: (past|previous|prior|discontinued|stopped|former) (medications|meds), medications (stopped|discontinued)
  problem_list:
    headings: (active|current|chronic|) (problems|problem list|medical problems), comorbidities
  review_of_systems:
    headings: review of (systems|symptoms), ros, systems review
  physical_exam:
    headings: (physical|clinical|neurological|neurologic|mental status|) (exam|examination), pe, objective, o, o/e, on examination, vitals, vital signs
  results:
    headings: >-
      labs, (lab|laboratory|diagnostic|pertinent|test) (data|results|studies|findings|tests|values), laboratory, results, imaging, studies,
      radiology, investigations, findings, pathology, microbiology, data
  immunizations:
    headings: immunizations, vaccinations, vaccines
  procedure:
    headings: >-
      procedure, procedures, operation, (procedure|procedures|operation|operations) performed, (description|details) of (the|) (procedure|operation),
      procedure in detail, operative (procedure|note|findings), technique, anesthesia, complications
  hospital_course:
    headings: (brief|) hospital course, (ed|emergency department|clinical) course, course, summary
  assessment_and_plan:
    headings: >-
      assessment, impression, impressions, plan, (assessment|impression) (and|&|/) (plan|recommendations), a/p, a&p, a, p, imp, recommendations,
      recommendation, conclusion, conclusions, treatment plan, medical decision making, mdm, disposition
  diagnoses:
    headings: >-
      (admission|admitting|discharge|final|principal|primary|secondary|preoperative|postoperative|pre-op|post-op|current|active|) (diagnosis|diagnoses), dx
  differential_diagnosis:
    sets: uncertain
    headings: differential (diagnosis|diagnoses|), ddx
  instructions:
    headings: (discharge|patient|followup|follow-up|) instructions, follow-up, followup, patient education, (discharge|) condition, condition (on|at) discharge
  return_precautions:
    sets: hypothetical
    headings: return precautions, warning signs, (possible|potential) (side effects|complications), risks
