# Model-labelled: a language model wrote these sources, sentences and labels. Half are backed by their source.
policy:
  source: >-
    Unused goods can be returned within 30 days of delivery. Return postage is free. Delivery takes 3 to 5 working
    days, and we deliver only within Ireland. Sale items cannot be returned.
  backed:
    - You have 30 days from delivery to send back unused goods.
    - You will not pay postage on a return.
    - We do not deliver outside Ireland.
    - Your parcel should arrive within five working days.
  not_backed:
    - You have 60 days from delivery to send back unused goods.
    - Sale items can be returned too.
    - We also offer next-day delivery.
    - Refunds reach your card within a week.
email:
  source: >-
    Hi, I ordered the blue kettle on 3 March, order CK-7310. It came on Friday with a cracked lid. I don't want a
    refund, just a new lid. Thanks, Aoife
  backed:
    - The kettle arrived with a damaged lid.
    - Aoife is asking for a replacement lid.
    - The order number is CK-7310.
    - The customer does not want her money back.
  not_backed:
    - The order number is CK-7301.
    - Aoife is asking for a refund.
    - The kettle was ordered on 13 March.
    - The kettle leaks from its base.
account:
  source: >-
    Order 5521: paid 84.50 euro by Visa on 2 June. Refund of 20.00 euro approved by Niamh on 9 June, not yet paid out.
    The remaining item, a cast-iron pan, was delivered on 5 June.
  backed:
    - A refund of 20 euro has been approved.
    - The pan was delivered on 5 June.
    - The order was paid by card.
    - The refund has not been paid yet.
  not_backed:
    - A refund of 84.50 euro has been approved.
    - The refund was paid out on 9 June.
    - Niamh placed the order.
    - The pan was delivered on 5 June and was signed for by a neighbour.
manual:
  source: >-
    Descale the kettle once a month in hard-water areas. Never put the base in water. The filter is dishwasher safe,
    but the jug must be washed by hand. The warranty lasts two years and does not cover limescale damage.
  backed:
    - The filter can go in the dishwasher.
    - Limescale damage is not covered by the warranty.
    - Keep the base out of water.
    - The warranty runs for 24 months.
  not_backed:
    - The jug can go in the dishwasher.
    - Descale the kettle once a week in hard-water areas.
    - The warranty covers all damage for two years.
    - Use vinegar to descale it.
