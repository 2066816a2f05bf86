# Our demonstrations, model-written, each played on the ALFWorld training game that it names.
# They are stored in the put grammar and reworded for games that use move.
put:
  - game: json_2.1.1/train/pick_and_place_simple-Statue-None-Dresser-319/trial_T20190909_122415_877633/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 1, a drawer 10, a drawer 9, a drawer 8, a drawer 7, a drawer 6, a drawer 5, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a shelf 9, a shelf 8, a shelf 7, a shelf 6, a shelf 5, a shelf 4, a shelf 3, a shelf 2, and a shelf 1.
      Your task is to: put some statue on dresser.
      > think: A statue is an ornament, so it should be on display. I will try the dresser, then the shelves.
      OK.
      > go to dresser 1
      You arrive at loc 17. On the dresser 1, you see a alarmclock 2, a alarmclock 1, a desklamp 1, a keychain 1, a pen 3, a pen 2, a pencil 3, and a pencil 1.
      > go to shelf 1
      You arrive at loc 28. On the shelf 1, you see a statue 2, and a statue 1.
      > take statue 2 from shelf 1
      You pick up the statue 2 from the shelf 1.
      > think: Statue 2 is in my hand. All that remains is to carry it to dresser 1.
      OK.
      > go to dresser 1
      You arrive at loc 17. On the dresser 1, you see a alarmclock 2, a alarmclock 1, a desklamp 1, a keychain 1, a pen 3, a pen 2, a pencil 3, and a pencil 1.
      > put statue 2 in/on dresser 1
      You put the statue 2 in/on the dresser 1.
  - game: json_2.1.1/train/pick_and_place_simple-CellPhone-None-Drawer-302/trial_T20190907_235412_132976/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 1, a desk 1, a drawer 3, a drawer 2, a drawer 1, a garbagecan 1, a safe 1, a shelf 5, a shelf 4, a shelf 3, a shelf 2, a shelf 1, a sidetable 2, and a sidetable 1.
      Your task is to: put a cellphone in drawer.
      > think: Two parts: get hold of a cellphone, then leave it in any drawer. Phones are usually left on a desk or a sidetable.
      OK.
      > go to desk 1
      You arrive at loc 10. On the desk 1, you see a alarmclock 2, a laptop 2, a pen 2, and a pen 1.
      > go to sidetable 1
      You arrive at loc 11. On the sidetable 1, you see a bowl 1, a cellphone 2, and a keychain 1.
      > take cellphone 2 from sidetable 1
      You pick up the cellphone 2 from the sidetable 1.
      > think: Any drawer will do, so I pick the first.
      OK.
      > go to drawer 1
      You arrive at loc 16. On the drawer 1, you see nothing.
      > put cellphone 2 in/on drawer 1
      You put the cellphone 2 in/on the drawer 1.
  - game: json_2.1.1/train/pick_and_place_simple-KeyChain-None-Safe-323/trial_T20190908_115121_030635/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 2, a bed 1, a desk 1, a drawer 11, a drawer 10, a drawer 9, a drawer 8, a drawer 7, a drawer 6, a drawer 5, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a safe 1, a sidetable 2, and a sidetable 1.
      Your task is to: put a keychain in safe.
      > think: The keychain comes first and the safe second. Open surfaces are the quickest to search.
      OK.
      > go to desk 1
      You arrive at loc 15. On the desk 1, you see a bowl 1, a cd 3, a desklamp 1, a mug 1, a pen 1, and a pencil 1.
      > go to dresser 1
      You arrive at loc 14. On the dresser 1, you see a cd 1, a cellphone 1, and a keychain 1.
      > take keychain 1 from dresser 1
      You pick up the keychain 1 from the dresser 1.
      > go to safe 1
      You arrive at loc 12. The safe 1 is closed.
      > think: The safe is shut, and nothing goes in until it is open.
      OK.
      > open safe 1
      You open the safe 1. The safe 1 is open. In it, you see nothing.
      > put keychain 1 in/on safe 1
      You put the keychain 1 in/on the safe 1.
clean:
  - game: json_2.1.1/train/pick_clean_then_place_in_recep-Fork-None-SideTable-21/trial_T20190909_041423_781798/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 1, a diningtable 3, a diningtable 2, a diningtable 1, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sidetable 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: put a clean fork in sidetable.
      > think: The order is fork, sinkbasin, sidetable. Cutlery tends to lie on a countertop or a diningtable.
      OK.
      > go to countertop 1
      You arrive at loc 28. On the countertop 1, you see a bowl 1, a saltshaker 1, and a tomato 1.
      > go to diningtable 1
      You arrive at loc 1. On the diningtable 1, you see nothing.
      > go to diningtable 2
      You arrive at loc 12. On the diningtable 2, you see a bread 2, a plate 1, and a potato 3.
      > go to diningtable 3
      You arrive at loc 30. On the diningtable 3, you see a bread 1, a butterknife 3, a cup 1, a dishsponge 2, a fork 1, a lettuce 3, a pot 2, and a spatula 2.
      > take fork 1 from diningtable 3
      You pick up the fork 1 from the diningtable 3.
      > think: Fork 1 has to be washed before it is delivered.
      OK.
      > go to sinkbasin 1
      You arrive at loc 23. On the sinkbasin 1, you see a apple 1, a mug 2, and a spoon 2.
      > clean fork 1 with sinkbasin 1
      You clean the fork 1 using the sinkbasin 1.
      > go to sidetable 1
      You arrive at loc 19. On the sidetable 1, you see a butterknife 1, a dishsponge 1, a knife 1, a lettuce 2, a peppershaker 1, a potato 1, and a soapbottle 2.
      > put fork 1 in/on sidetable 1
      You put the fork 1 in/on the sidetable 1.
  - game: json_2.1.1/train/pick_clean_then_place_in_recep-Bowl-None-Shelf-7/trial_T20190908_152915_959135/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 13, a cabinet 12, a cabinet 11, a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 2, a countertop 1, a diningtable 1, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a shelf 3, a shelf 2, a shelf 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: put a clean bowl in shelf.
      > think: I want a bowl, washed and left on a shelf. I will look over the countertops and the diningtable before any cabinet.
      OK.
      > go to countertop 1
      You arrive at loc 24. On the countertop 1, you see a saltshaker 2.
      > go to countertop 2
      You arrive at loc 17. On the countertop 2, you see a bread 1, a dishsponge 3, a pot 1, a sink 1, a soapbottle 1, a statue 3, a vase 3, a vase 2, and a winebottle 1.
      > go to diningtable 1
      You arrive at loc 19. On the diningtable 1, you see a apple 3, a apple 2, a bowl 2, a bowl 1, a butterknife 2, a butterknife 1, a cup 1, a dishsponge 2, a dishsponge 1, a fork 3, a fork 2, a fork 1, a houseplant 1, a knife 1, a lettuce 1, a plate 1, a potato 2, a saltshaker 3, a spatula 1, a spoon 1, and a tomato 1.
      > take bowl 2 from diningtable 1
      You pick up the bowl 2 from the diningtable 1.
      > go to sinkbasin 1
      You arrive at loc 40. On the sinkbasin 1, you see nothing.
      > clean bowl 2 with sinkbasin 1
      You clean the bowl 2 using the sinkbasin 1.
      > think: Bowl 2 is washed and still in my hand. A shelf is the last stop.
      OK.
      > go to shelf 1
      You arrive at loc 36. On the shelf 1, you see nothing.
      > put bowl 2 in/on shelf 1
      You put the bowl 2 in/on the shelf 1.
  - game: json_2.1.1/train/pick_clean_then_place_in_recep-Kettle-None-DiningTable-15/trial_T20190909_151144_561657/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 11, a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 2, a countertop 1, a diningtable 1, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: clean some kettle and put it in diningtable.
      > think: Kettles usually stand on the stove, so the burners come first.
      OK.
      > go to stoveburner 1
      You arrive at loc 30. On the stoveburner 1, you see a pot 1.
      > go to stoveburner 2
      You arrive at loc 33. On the stoveburner 2, you see a pan 1.
      > go to stoveburner 3
      You arrive at loc 29. On the stoveburner 3, you see a pot 1.
      > go to stoveburner 4
      You arrive at loc 32. On the stoveburner 4, you see a kettle 2.
      > take kettle 2 from stoveburner 4
      You pick up the kettle 2 from the stoveburner 4.
      > think: Got the kettle. I wash it at the sinkbasin, and then bring it to the diningtable.
      OK.
      > go to sinkbasin 1
      You arrive at loc 12. On the sinkbasin 1, you see nothing.
      > clean kettle 2 with sinkbasin 1
      You clean the kettle 2 using the sinkbasin 1.
      > go to diningtable 1
      You arrive at loc 15. On the diningtable 1, you see nothing.
      > put kettle 2 in/on diningtable 1
      You put the kettle 2 in/on the diningtable 1.
heat:
  - game: json_2.1.1/train/pick_heat_then_place_in_recep-Plate-None-Cabinet-7/trial_T20190907_144243_812132/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 13, a cabinet 12, a cabinet 11, a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 2, a countertop 1, a diningtable 1, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a shelf 3, a shelf 2, a shelf 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: put a hot plate in cabinet.
      > think: The order is plate, microwave, cabinet. Countertops and the diningtable are good places to start.
      OK.
      > go to countertop 1
      You arrive at loc 25. On the countertop 1, you see a bowl 2, and a spoon 1.
      > go to countertop 2
      You arrive at loc 17. On the countertop 2, you see a book 1, a bread 1, a kettle 1, a sink 1, a spatula 1, a vase 3, and a vase 1.
      > go to diningtable 1
      You arrive at loc 19. On the diningtable 1, you see a bowl 3, a butterknife 2, a cup 3, a houseplant 1, a knife 2, a knife 1, a lettuce 2, a peppershaker 2, a peppershaker 1, a plate 3, a plate 2, a potato 2, a tomato 1, and a winebottle 1.
      > take plate 3 from diningtable 1
      You pick up the plate 3 from the diningtable 1.
      > go to microwave 1
      You arrive at loc 27. The microwave 1 is closed.
      > heat plate 3 with microwave 1
      You heat the plate 3 using the microwave 1.
      > think: Plate 3 is hot now. It still has to reach a cabinet.
      OK.
      > go to cabinet 1
      You arrive at loc 23. The cabinet 1 is closed.
      > open cabinet 1
      You open the cabinet 1. The cabinet 1 is open. In it, you see nothing.
      > put plate 3 in/on cabinet 1
      You put the plate 3 in/on the cabinet 1.
  - game: json_2.1.1/train/pick_heat_then_place_in_recep-Mug-None-CoffeeMachine-23/trial_T20190906_194121_936472/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 1, a diningtable 1, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: heat some mug and put it in coffeemachine.
      > think: A mug could be on a countertop, on the diningtable, in the coffeemachine or in the sinkbasin.
      OK.
      > go to countertop 1
      You arrive at loc 25. On the countertop 1, you see a dishsponge 3, a pen 2, a pen 1, a plate 2, a potato 1, and a soapbottle 2.
      > go to diningtable 1
      You arrive at loc 9. On the diningtable 1, you see a bowl 1, a butterknife 2, a butterknife 1, a dishsponge 1, a egg 1, a fork 1, a knife 1, a lettuce 1, a pan 1, a peppershaker 1, a saltshaker 1, a soapbottle 1, a spatula 1, a spoon 3, a spoon 2, and a spoon 1.
      > go to coffeemachine 1
      You arrive at loc 25. On the coffeemachine 1, you see nothing.
      > go to sinkbasin 1
      You arrive at loc 19. On the sinkbasin 1, you see a glassbottle 1, and a mug 1.
      > take mug 1 from sinkbasin 1
      You pick up the mug 1 from the sinkbasin 1.
      > think: With the mug in hand, the microwave is next and the coffeemachine last.
      OK.
      > go to microwave 1
      You arrive at loc 16. The microwave 1 is closed.
      > heat mug 1 with microwave 1
      You heat the mug 1 using the microwave 1.
      > go to coffeemachine 1
      You arrive at loc 25. On the coffeemachine 1, you see nothing.
      > put mug 1 in/on coffeemachine 1
      You put the mug 1 in/on the coffeemachine 1.
  - game: json_2.1.1/train/pick_heat_then_place_in_recep-Tomato-None-CounterTop-27/trial_T20190906_204215_534084/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 12, a cabinet 11, a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 2, a countertop 1, a diningtable 1, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: heat some tomato and put it in countertop.
      > think: Food is often left out, so I will check the open surfaces for a tomato before the fridge.
      OK.
      > go to countertop 1
      You arrive at loc 13. On the countertop 1, you see a knife 1, a pan 2, and a soapbottle 1.
      > go to countertop 2
      You arrive at loc 6. On the countertop 2, you see a apple 2, a butterknife 2, a butterknife 1, a egg 1, a ladle 3, and a ladle 2.
      > go to diningtable 1
      You arrive at loc 30. On the diningtable 1, you see a bread 1, a butterknife 3, a cup 3, a lettuce 3, a lettuce 2, a mug 2, a peppershaker 3, a peppershaker 2, a potato 1, a soapbottle 2, a spatula 3, a tomato 2, a tomato 1, and a winebottle 2.
      > take tomato 2 from diningtable 1
      You pick up the tomato 2 from the diningtable 1.
      > think: Tomato 2 must be warmed before it goes on a countertop.
      OK.
      > go to microwave 1
      You arrive at loc 29. The microwave 1 is closed.
      > heat tomato 2 with microwave 1
      You heat the tomato 2 using the microwave 1.
      > go to countertop 1
      You arrive at loc 13. On the countertop 1, you see a knife 1, a pan 2, and a soapbottle 1.
      > put tomato 2 in/on countertop 1
      You put the tomato 2 in/on the countertop 1.
cool:
  - game: json_2.1.1/train/pick_cool_then_place_in_recep-Bread-None-DiningTable-11/trial_T20190908_005249_038958/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 3, a countertop 2, a countertop 1, a diningtable 1, a drawer 6, a drawer 5, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: put a cool bread in diningtable.
      > think: The order is bread, fridge, diningtable. Bread is most often on a countertop.
      OK.
      > go to countertop 1
      You arrive at loc 19. On the countertop 1, you see a lettuce 1, a spatula 1, and a tomato 1.
      > go to countertop 2
      You arrive at loc 34. On the countertop 2, you see a apple 1, a fork 1, a papertowelroll 1, a potato 2, a soapbottle 1, and a spoon 2.
      > go to countertop 3
      You arrive at loc 14. On the countertop 3, you see a bread 1, a dishsponge 1, a peppershaker 1, a saltshaker 1, and a sink 1.
      > take bread 1 from countertop 3
      You pick up the bread 1 from the countertop 3.
      > go to fridge 1
      You arrive at loc 2. The fridge 1 is closed.
      > cool bread 1 with fridge 1
      You cool the bread 1 using the fridge 1.
      > think: The bread is chilled. Only the delivery is left.
      OK.
      > go to diningtable 1
      You arrive at loc 4. On the diningtable 1, you see a butterknife 1, a cup 1, a egg 2, a fork 2, a knife 1, a lettuce 3, a lettuce 2, a pot 1, a saltshaker 2, and a spatula 3.
      > put bread 1 in/on diningtable 1
      You put the bread 1 in/on the diningtable 1.
  - game: json_2.1.1/train/pick_cool_then_place_in_recep-Egg-None-SideTable-21/trial_T20190907_044013_708280/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 1, a diningtable 3, a diningtable 2, a diningtable 1, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sidetable 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: cool some egg and put it in sidetable.
      > think: An egg may be lying on the countertop or a diningtable. Those take one step each to search.
      OK.
      > go to countertop 1
      You arrive at loc 27. On the countertop 1, you see a fork 1, a saltshaker 1, and a spoon 1.
      > go to diningtable 1
      You arrive at loc 1. On the diningtable 1, you see a soapbottle 2.
      > go to diningtable 2
      You arrive at loc 12. On the diningtable 2, you see a egg 2, a mug 1, a peppershaker 1, a plate 2, a spatula 2, and a spatula 1.
      > take egg 2 from diningtable 2
      You pick up the egg 2 from the diningtable 2.
      > think: Egg 2 needs chilling at the fridge before I bring it to the sidetable.
      OK.
      > go to fridge 1
      You arrive at loc 17. The fridge 1 is closed.
      > cool egg 2 with fridge 1
      You cool the egg 2 using the fridge 1.
      > go to sidetable 1
      You arrive at loc 19. On the sidetable 1, you see a bread 1, a cup 1, a fork 2, and a soapbottle 1.
      > put egg 2 in/on sidetable 1
      You put the egg 2 in/on the sidetable 1.
  - game: json_2.1.1/train/pick_cool_then_place_in_recep-Pot-None-Cabinet-27/trial_T20190908_131249_057435/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a cabinet 12, a cabinet 11, a cabinet 10, a cabinet 9, a cabinet 8, a cabinet 7, a cabinet 6, a cabinet 5, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeemachine 1, a countertop 2, a countertop 1, a diningtable 1, a drawer 3, a drawer 2, a drawer 1, a fridge 1, a garbagecan 1, a microwave 1, a sinkbasin 1, a stoveburner 4, a stoveburner 3, a stoveburner 2, a stoveburner 1, and a toaster 1.
      Your task is to: put a cool pot in cabinet.
      > think: Pots are kept on the stove, so I will go along the burners.
      OK.
      > go to stoveburner 1
      You arrive at loc 7. On the stoveburner 1, you see a pan 1.
      > go to stoveburner 2
      You arrive at loc 10. On the stoveburner 2, you see nothing.
      > go to stoveburner 3
      You arrive at loc 7. On the stoveburner 3, you see a pot 1.
      > take pot 1 from stoveburner 3
      You pick up the pot 1 from the stoveburner 3.
      > go to fridge 1
      You arrive at loc 2. The fridge 1 is closed.
      > cool pot 1 with fridge 1
      You cool the pot 1 using the fridge 1.
      > think: Pot 1 is cold, and any cabinet will do for it.
      OK.
      > go to cabinet 1
      You arrive at loc 4. On the cabinet 1, you see nothing.
      > put pot 1 in/on cabinet 1
      You put the pot 1 in/on the cabinet 1.
examine:
  - game: json_2.1.1/train/look_at_obj_in_light-AlarmClock-None-DeskLamp-304/trial_T20190907_170615_242578/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 2, a bed 1, a desk 1, a drawer 3, a drawer 2, a drawer 1, a garbagecan 1, a laundryhamper 1, and a shelf 1.
      Your task is to: look at alarmclock under the desklamp.
      > think: I have to be holding an alarmclock when I switch on the desklamp. Both may be on the desk or a shelf.
      OK.
      > go to desk 1
      You arrive at loc 1. On the desk 1, you see a bowl 1, a creditcard 1, a keychain 2, a keychain 1, a mug 1, and a pencil 1.
      > go to shelf 1
      You arrive at loc 4. On the shelf 1, you see a alarmclock 1, a bowl 2, a cellphone 2, a creditcard 3, a desklamp 1, and a statue 1.
      > think: The alarmclock and the lamp are both here. The clock comes first.
      OK.
      > take alarmclock 1 from shelf 1
      You pick up the alarmclock 1 from the shelf 1.
      > use desklamp 1
      You turn on the desklamp 1.
  - game: json_2.1.1/train/look_at_obj_in_light-Pillow-None-DeskLamp-317/trial_T20190908_234505_182882/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 1, a drawer 11, a drawer 10, a drawer 9, a drawer 8, a drawer 7, a drawer 6, a drawer 5, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a laundryhamper 1, a safe 1, and a sidetable 1.
      Your task is to: look at pillow under the desklamp.
      > think: I need a pillow and the desklamp. I will find the lamp on the way to the bed.
      OK.
      > go to dresser 1
      You arrive at loc 24. On the dresser 1, you see a bowl 1, a cellphone 3, a laptop 1, a pen 2, a pen 1, and a pencil 3.
      > go to sidetable 1
      You arrive at loc 23. On the sidetable 1, you see a alarmclock 1, a creditcard 1, and a desklamp 1.
      > think: The desklamp is on sidetable 1. I will come back with a pillow.
      OK.
      > go to bed 1
      You arrive at loc 21. On the bed 1, you see a book 1, a cellphone 2, a cellphone 1, a pillow 2, and a pillow 1.
      > take pillow 2 from bed 1
      You pick up the pillow 2 from the bed 1.
      > go to sidetable 1
      You arrive at loc 23. On the sidetable 1, you see a alarmclock 1, a creditcard 1, and a desklamp 1.
      > use desklamp 1
      You turn on the desklamp 1.
  - game: json_2.1.1/train/look_at_obj_in_light-Book-None-DeskLamp-303/trial_T20190909_085252_411891/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a bed 1, a desk 1, a drawer 5, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a shelf 12, a shelf 11, a shelf 10, a shelf 9, a shelf 8, a shelf 7, a shelf 6, a shelf 5, a shelf 4, a shelf 3, a shelf 2, a shelf 1, and a sidetable 1.
      Your task is to: examine the book with the desklamp.
      > think: This takes a book in my hand and the desklamp switched on. The desk is a likely place for either.
      OK.
      > go to desk 1
      You arrive at loc 8. On the desk 1, you see a alarmclock 2, a cd 2, a cellphone 2, a cellphone 1, a creditcard 1, a desklamp 1, a mug 3, a pen 3, and a vase 2.
      > go to dresser 1
      You arrive at loc 27. On the dresser 1, you see a book 1, a pencil 2, a vase 1, and a window 1.
      > take book 1 from dresser 1
      You pick up the book 1 from the dresser 1.
      > think: I passed the desklamp on desk 1, so I return there with the book.
      OK.
      > go to desk 1
      You arrive at loc 8. On the desk 1, you see a alarmclock 2, a cd 2, a cellphone 2, a cellphone 1, a creditcard 1, a desklamp 1, a mug 3, a pen 3, and a vase 2.
      > use desklamp 1
      You turn on the desklamp 1.
puttwo:
  - game: json_2.1.1/train/pick_two_obj_and_place-Pillow-None-ArmChair-217/trial_T20190918_164652_274628/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a armchair 2, a armchair 1, a cabinet 4, a cabinet 3, a cabinet 2, a cabinet 1, a coffeetable 1, a drawer 4, a drawer 3, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a sidetable 1, and a sofa 1.
      Your task is to: find two pillow and put them in armchair.
      > think: I carry one thing at a time, so two pillows mean two trips. The sofa is the obvious place.
      OK.
      > go to sofa 1
      You arrive at loc 1. On the sofa 1, you see a pillow 2, and a pillow 1.
      > take pillow 2 from sofa 1
      You pick up the pillow 2 from the sofa 1.
      > go to armchair 1
      You arrive at loc 7. On the armchair 1, you see a creditcard 2.
      > put pillow 2 in/on armchair 1
      You put the pillow 2 in/on the armchair 1.
      > think: One is done. Pillow 1 was on the sofa too.
      OK.
      > go to sofa 1
      You arrive at loc 1. On the sofa 1, you see a pillow 1.
      > take pillow 1 from sofa 1
      You pick up the pillow 1 from the sofa 1.
      > go to armchair 1
      You arrive at loc 7. On the armchair 1, you see a creditcard 2, and a pillow 2.
      > put pillow 1 in/on armchair 1
      You put the pillow 1 in/on the armchair 1.
  - game: json_2.1.1/train/pick_two_obj_and_place-Pen-None-Drawer-311/trial_T20190908_072228_981753/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a armchair 2, a armchair 1, a bed 1, a countertop 1, a diningtable 1, a drawer 2, a drawer 1, a dresser 1, a garbagecan 1, a laundryhamper 1, and a sidetable 1.
      Your task is to: put two pen in drawer.
      > think: Two pens must end up in one drawer. I will start with the countertop.
      OK.
      > go to countertop 1
      You arrive at loc 5. On the countertop 1, you see a creditcard 3, a creditcard 2, a laptop 3, a mirror 1, a mug 3, a pen 3, a pen 2, and a remotecontrol 1.
      > take pen 3 from countertop 1
      You pick up the pen 3 from the countertop 1.
      > go to drawer 1
      You arrive at loc 16. The drawer 1 is closed.
      > open drawer 1
      You open the drawer 1. The drawer 1 is open. In it, you see a book 1.
      > put pen 3 in/on drawer 1
      You put the pen 3 in/on the drawer 1.
      > think: The second pen is back on countertop 1, and it has to join the first in drawer 1.
      OK.
      > go to countertop 1
      You arrive at loc 5. On the countertop 1, you see a creditcard 3, a creditcard 2, a laptop 3, a mirror 1, a mug 3, a pen 2, and a remotecontrol 1.
      > take pen 2 from countertop 1
      You pick up the pen 2 from the countertop 1.
      > go to drawer 1
      You arrive at loc 16. The drawer 1 is open. In it, you see a book 1, and a pen 3.
      > put pen 2 in/on drawer 1
      You put the pen 2 in/on the drawer 1.
  - game: json_2.1.1/train/pick_two_obj_and_place-RemoteControl-None-CoffeeTable-207/trial_T20190908_122319_820046/game.tw-pddl
    transcript: |-
      You are in the middle of a room. Looking quickly around you, you see a armchair 2, a armchair 1, a coffeetable 2, a coffeetable 1, a garbagecan 1, a shelf 8, a shelf 7, a shelf 6, a shelf 5, a shelf 4, a shelf 3, a shelf 2, a shelf 1, a sofa 1, and a tvstand 1.
      Your task is to: put two remotecontrol in coffeetable.
      > think: A remotecontrol is usually near a seat: on a coffeetable, the sofa or the armchair.
      OK.
      > go to coffeetable 2
      You arrive at loc 10. On the coffeetable 2, you see a box 2, a laptop 2, and a vase 3.
      > go to sofa 1
      You arrive at loc 3. On the sofa 1, you see a box 1, a pillow 1, and a remotecontrol 3.
      > take remotecontrol 3 from sofa 1
      You pick up the remotecontrol 3 from the sofa 1.
      > go to coffeetable 1
      You arrive at loc 4. On the coffeetable 1, you see a houseplant 1, a vase 2, a watch 2, and a watch 1.
      > put remotecontrol 3 in/on coffeetable 1
      You put the remotecontrol 3 in/on the coffeetable 1.
      > think: That is the first. I have not searched the armchair yet.
      OK.
      > go to armchair 1
      You arrive at loc 14. On the armchair 1, you see a remotecontrol 2.
      > take remotecontrol 2 from armchair 1
      You pick up the remotecontrol 2 from the armchair 1.
      > go to coffeetable 1
      You arrive at loc 4. On the coffeetable 1, you see a houseplant 1, a remotecontrol 3, a vase 2, a watch 2, and a watch 1.
      > put remotecontrol 2 in/on coffeetable 1
      You put the remotecontrol 2 in/on the coffeetable 1.
